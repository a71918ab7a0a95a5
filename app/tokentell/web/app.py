"""The Flask application."""

import os
from functools import partial
from typing import NamedTuple

from flask import Flask

from tokentell.accounts.accounts import Accounts
from tokentell.admission import Admission
from tokentell.errors import SettingsError, TokentellError
from tokentell.gateway.gateway import Gateway
from tokentell.heap import share_heaps
from tokentell.inspecting.inspector import Inspector
from tokentell.metrics import share_across_workers
from tokentell.models.catalogue import Catalogue
from tokentell.settings import Settings, load_settings
from tokentell.web import (
    admin,
    balance,
    batch,
    chat_completions,
    count_tokens,
    fit,
    health,
    input_tokens,
    inspect,
    messages,
    metrics,
    models,
    openapi,
    page,
    responses,
    split,
    tokenize,
    usage,
)
from tokentell.web.admit import admit, close_tickets
from tokentell.web.auth import require_keys
from tokentell.web.cors import open_to_any_origin
from tokentell.web.errors import answer_errors_in_json
from tokentell.web.logs import configure_logging
from tokentell.web.observe import observed


class Service(NamedTuple):
    """What an application is made of. A reload keeps the accounts and the admission."""

    settings: Settings
    accounts: Accounts
    gateway: Gateway
    admission: Admission


def create_app(service: Service) -> Flask:
    settings, accounts, gateway, admission = service
    preparer, catalogue = gateway.preparer, gateway.preparer.catalogue
    app = Flask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # it would answer with a redirect
    app.extensions["service"] = service
    close_tickets(app)
    recorded = gateway.metrics if settings.metrics_token else None
    app.wsgi_app = observed(open_to_any_origin(app.wsgi_app), recorded)  # type: ignore[method-assign, assignment]
    answer_errors_in_json(app)
    admit_key = partial(admit, admission, models.GENERATION)
    require_keys(
        app,
        accounts.checker,
        admit_key,
        except_for={admin.NAME, health.NAME, metrics.NAME, openapi.NAME, page.NAME},
    )
    app.register_blueprint(health.blueprint(accounts.database))
    app.register_blueprint(page.blueprint())
    app.register_blueprint(openapi.blueprint())
    if settings.metrics_token:
        app.register_blueprint(metrics.blueprint(gateway.metrics, catalogue, settings.metrics_token))
    if settings.admin_key:
        app.register_blueprint(admin.blueprint(accounts, catalogue, settings.admin_key))
    for endpoint in tokenize, count_tokens, batch, split, models:
        app.register_blueprint(endpoint.blueprint(preparer))
    for resolving in input_tokens, fit:
        app.register_blueprint(resolving.blueprint(preparer, gateway.store))
    app.register_blueprint(inspect.blueprint(Inspector(preparer, gateway.cache.index), gateway.store))
    for served in chat_completions, messages, responses:
        app.register_blueprint(served.blueprint(gateway))
    app.register_blueprint(usage.blueprint(accounts, catalogue))
    app.register_blueprint(balance.blueprint(accounts.ledger))
    return app


def app_from_environment() -> Flask:
    """The service as gunicorn runs it, with every model that is on this machine loaded."""
    configure_logging()
    share_heaps()  # before the threads that load the models
    try:
        settings = load_settings()
        catalogue, accounts = Catalogue(settings), Accounts(settings)
        # Migrate before the fork, and stop the start if a database that is needed cannot be used.
        if accounts.database.exists() or any(model.engine_url for model in settings.models.values()):
            accounts.database.check()
        if settings.admin_key and accounts.checker.identify(settings.admin_key):
            raise SettingsError("TOKENTELL_ADMIN_KEY: it is also a caller's key; give one of its own")
        accounts.database.close()
        catalogue.preload()
    except TokentellError as error:
        raise SystemExit(f"Error: {error}") from None
    os.register_at_fork(after_in_child=accounts.checker.follow_store)
    if settings.metrics_token:
        share_across_workers()
    gateway = Gateway.configured(settings, catalogue, accounts)
    os.register_at_fork(after_in_child=gateway.store.keep_pruning)
    return create_app(Service(settings, accounts, gateway, Admission()))


def reloaded(app: Flask, *, insist: bool) -> Flask:
    """An application for the configuration as it is now. Files that are already loaded are not loaded again.

    With `insist`, it is refused if a model that stays would no longer load.
    """
    old: Service = app.extensions["service"]
    settings, earlier = load_settings(), old.gateway.preparer.catalogue
    _refuse_what_needs_a_restart(old.settings, settings)
    catalogue = Catalogue(settings)
    catalogue.preload(earlier)
    if insist:
        catalogue.check_loaded_as(earlier)
    old.accounts.ledger.default_rate = settings.requests_per_minute
    gateway = old.gateway.reconfigured(settings, catalogue, old.accounts)
    return create_app(old._replace(settings=settings, gateway=gateway))


def _refuse_what_needs_a_restart(old: Settings, new: Settings) -> None:
    if (old.database_url or old.data_dir) != (new.database_url or new.data_dir):
        raise SettingsError("another database (database_url or data_dir) needs a restart")
    if bool(old.metrics_token) != bool(new.metrics_token):
        raise SettingsError("switching the metrics on or off (metrics_token) needs a restart")
