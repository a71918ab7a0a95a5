"""Every route needs an API key, unless it is named here."""

from collections.abc import Callable, Container

from flask import Flask, request
from werkzeug.exceptions import Unauthorized

from tokentell.accounts.identity import Identity, KeyChecker
from tokentell.tenant import allowed_models, current_key

_IDENTITY = "tokentell.identity"


def require_keys(
    app: Flask, keys: KeyChecker, then: Callable[[str], None], *, except_for: Container[str]
) -> None:
    """`then` is called with the id of a key that works."""

    @app.before_request
    def check_key() -> None:
        if (name := request.blueprint) is None or name in except_for:  # None: a 404 or a 405
            return
        offered = offered_keys()
        if not (found := keys.identify(*offered)):
            raise Unauthorized("Invalid API key" if offered else "Missing authentication")
        request.environ[_IDENTITY] = found
        current_key.set(found.cache_id)
        allowed_models.set(found.models)
        then(found.key_id)

    @app.teardown_request
    def forget_policy(_: BaseException | None) -> None:
        allowed_models.set(None)


def offered_keys() -> list[str]:
    """Some clients fill both headers, one of them with a placeholder."""
    return [key for key in (bearer_token(), request.environ.get("HTTP_X_API_KEY")) if key]


def bearer_token() -> str:
    header: str = request.environ.get("HTTP_AUTHORIZATION", "")
    scheme, _, token = header.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def caller_identity() -> Identity:
    found: Identity = request.environ[_IDENTITY]
    return found


def cache_id() -> str:
    return caller_identity().cache_id
