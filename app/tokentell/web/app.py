"""The Flask application."""

import logging

from flask import Flask

from tokentell.accounts.database import Database
from tokentell.accounts.keys import KeyChecker, KeyStore
from tokentell.counting.memory import BodyCounter
from tokentell.errors import TokentellError
from tokentell.gateway.gateway import Gateway
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings
from tokentell.web import (
    batch,
    chat_completions,
    count_tokens,
    health,
    input_tokens,
    messages,
    models,
    responses,
    tokenize,
)
from tokentell.web.auth import require_keys
from tokentell.web.errors import answer_errors_in_json
from tokentell.web.lean import LeanFlask


def create_app(catalogue: Catalogue, keys: KeyChecker, gateway: Gateway) -> Flask:
    app = LeanFlask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # it would answer with a redirect
    answer_errors_in_json(app)
    require_keys(app, keys, except_for=health.NAME)
    app.register_blueprint(health.blueprint())
    counter = BodyCounter(catalogue)
    for endpoint in tokenize, count_tokens, input_tokens:
        app.register_blueprint(endpoint.blueprint(counter))
    app.register_blueprint(batch.blueprint(catalogue))
    for served in chat_completions, messages, responses:
        app.register_blueprint(served.blueprint(counter, gateway))
    app.register_blueprint(models.blueprint(catalogue, gateway))
    return app


def app_from_environment() -> Flask:
    """The service as gunicorn runs it, with every model that is on this machine loaded."""
    logging.basicConfig(format="[%(asctime)s] [%(process)d] [%(levelname)s] %(message)s", datefmt="%F %T %z")
    try:
        settings = load_settings()
        catalogue, store = Catalogue(settings), KeyStore(Database(settings.data_dir))
        # Migrate before the fork, and stop the start if a database that is needed cannot be used.
        if store.database.exists() or any(model.engine_url for model in settings.models.values()):
            with store.database.transaction():
                pass
        store.database.close()
        catalogue.preload()
    except TokentellError as error:
        raise SystemExit(f"Error: {error}") from None
    return create_app(
        catalogue, KeyChecker(store, settings.api_keys), Gateway.configured(settings, store.database)
    )
