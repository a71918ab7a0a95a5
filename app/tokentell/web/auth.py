"""Every route needs an API key, unless it is named here."""

import hmac

from flask import Flask, request
from werkzeug.exceptions import Unauthorized

from tokentell.accounts.keys import KeyChecker

_KEY, _KEY_ID = "tokentell.key", "tokentell.key_id"


def require_keys(app: Flask, keys: KeyChecker, *, except_for: str) -> None:
    @app.before_request
    def check_key() -> None:
        if request.blueprint in (None, except_for):  # None: no route matched, so it is a 404 or a 405
            return
        environ = request.environ
        scheme, _, bearer = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        offered = (bearer.strip() if scheme.lower() == "bearer" else "", environ.get("HTTP_X_API_KEY", ""))
        for key in offered:  # some clients fill both headers, one of them with a placeholder
            if key and (key_id := keys.identify(key)):
                environ[_KEY], environ[_KEY_ID] = key, key_id
                return
        raise Unauthorized("Invalid API key" if any(offered) else "Missing authentication")


def caller_id() -> str:
    found: str = request.environ[_KEY_ID]
    return found


def cache_salt() -> str:
    """Keeps this key's prompts apart in the engine's cache. Only the key itself can give it."""
    return hmac.digest(request.environ[_KEY].encode(), b"cache salt", "sha256").hex()
