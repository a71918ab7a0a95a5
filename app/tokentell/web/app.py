"""The Flask application."""

import logging

from flask import Flask

from tokentell.accounts.database import Database
from tokentell.accounts.keys import KeyChecker, KeyStore
from tokentell.counting.memory import BodyCounter
from tokentell.errors import TokentellError
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings
from tokentell.web import batch, count_tokens, health, input_tokens, models, tokenize
from tokentell.web.auth import require_keys
from tokentell.web.errors import answer_errors_in_json
from tokentell.web.lean import LeanFlask


def create_app(catalogue: Catalogue, keys: KeyChecker) -> Flask:
    app = LeanFlask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # it would answer with a redirect
    answer_errors_in_json(app)
    require_keys(app, keys, except_for=health.NAME)
    app.register_blueprint(health.blueprint())
    counter = BodyCounter(catalogue)
    for endpoint in tokenize, count_tokens, input_tokens:
        app.register_blueprint(endpoint.blueprint(counter))
    app.register_blueprint(batch.blueprint(catalogue))
    app.register_blueprint(models.blueprint(catalogue))
    return app


def app_from_environment() -> Flask:
    """The service as gunicorn runs it, with every model that is on this machine loaded."""
    logging.basicConfig(format="[%(asctime)s] [%(process)d] [%(levelname)s] %(message)s", datefmt="%F %T %z")
    try:
        settings = load_settings()
        catalogue, store = Catalogue(settings), KeyStore(Database(settings.data_dir))
        store.records()  # migrates before the fork, and stops the start if the database is unusable
        catalogue.preload()
    except TokentellError as error:
        raise SystemExit(f"Error: {error}") from None
    return create_app(catalogue, KeyChecker(store, settings.api_keys))
