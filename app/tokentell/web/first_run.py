"""A service that nobody could call makes its first key, and shows it once."""

import json
import shlex

from tokentell.accounts.accounts import Accounts
from tokentell.errors import TokentellError
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings
from tokentell.web import tokenize


def welcome(address: str | tuple[str, int], *, tls: bool) -> None:
    """If there is no key at all, make one and print it with a command to try."""
    settings = load_settings()
    accounts = Accounts(settings)
    try:
        if settings.api_keys or accounts.keys.records():
            return
        key = accounts.keys.create("first")
    except TokentellError as error:
        raise SystemExit(f"Error: {error}") from None
    finally:
        accounts.database.close()
    body = json.dumps({"model": _quickest_model(Catalogue(settings)), "text": "Hello, world"})
    print(
        f"\nYour API key, shown only this once:\n\n    {key}\n\nTry it:\n\n"
        f"    curl {_curl_target(address, tls)} -H 'Authorization: Bearer {key}' "
        f"-H 'Content-Type: application/json' -d {shlex.quote(body)}\n\n"
        f"{_page(address, tls, key)}"
        f"Its hash is in {accounts.database.name}. `tokentell keys create` makes another.\n",
        flush=True,
    )


def _quickest_model(catalogue: Catalogue) -> str:
    """Choose the model with the shortest window: it is the smallest, and has the shortest download."""
    models = sorted(catalogue, key=lambda model: model.model.context_window or float("inf"))
    return models[0].id if models else "MODEL"


def _curl_target(address: str | tuple[str, int], tls: bool) -> str:
    socket = f"--unix-socket {shlex.quote(address)} " if isinstance(address, str) else ""
    return socket + shlex.quote(_origin(address, tls) + tokenize.PATH)


def _page(address: str | tuple[str, int], tls: bool, key: str) -> str:
    """The line that links to the page. The key follows the #, which a browser does not send."""
    return "" if isinstance(address, str) else f"Or open {_origin(address, tls)}/#key={key}\n\n"


def _origin(address: str | tuple[str, int], tls: bool) -> str:
    scheme = "https" if tls else "http"
    if isinstance(address, str):
        return f"{scheme}://localhost"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{address[1]}"
