"""Every route needs an API key, unless it is named here."""

from flask import Flask, request
from werkzeug.exceptions import Unauthorized

from tokentell.accounts.keys import KeyChecker


def require_keys(app: Flask, keys: KeyChecker, *, except_for: str) -> None:
    @app.before_request
    def check_key() -> None:
        if request.blueprint in (None, except_for):  # None: no route matched, so it is a 404 or a 405
            return
        offered = _offered_keys()
        if not any(map(keys.accepts, offered)):
            raise Unauthorized("Invalid API key" if offered else "Missing authentication")


def _offered_keys() -> list[str]:
    """Some clients fill both headers, one of them with a placeholder."""
    environ = request.environ
    scheme, _, bearer = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    keys = (bearer if scheme.lower() == "bearer" else "", environ.get("HTTP_X_API_KEY", ""))
    return [key.strip() for key in keys if key.strip()]
