"""One HTTP request to an engine, on a connection of its own: closing it is how an engine is stopped.

It is made with the standard library's client, which takes half the CPU of httpx for a call.
"""

import http.client
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import urljoin, urlsplit

from tokentell.engines.interrupter import Interrupter
from tokentell.errors import Unsupported
from tokentell.models.served import ServedModel

_CONNECT_SECONDS = 5
_FRESH_SECONDS = 1  # an engine may have dropped a connection that was idle for longer

_tls_context = cache(ssl.create_default_context)


class Unreachable(OSError):
    """No connection could be made."""


class EngineConnection(Interrupter):
    """Another thread can `interrupt` it at any point. It uses no proxy, and follows no redirect."""

    def __init__(self, model: ServedModel, timeout: float, headers: Mapping[str, str] = {}) -> None:
        super().__init__()
        self._url, self._timeout = urlsplit(engine_url(model)), timeout
        self._headers = {"Content-Type": "application/json", "Connection": "close", **headers}
        if key := model.settings.engine_key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._unused: http.client.HTTPConnection | None = None
        self._opened_at = 0.0
        self.was_sent = False

    def open(self) -> http.client.HTTPConnection:
        """Connect. Done ahead of the request, it hides the handshakes behind other work."""
        self.close()
        address, seconds = self._url.netloc, min(_CONNECT_SECONDS, self._timeout)
        self._unused = connection = (
            http.client.HTTPSConnection(address, timeout=seconds, context=_tls_context())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(address, timeout=seconds)
        )
        try:
            connection.connect()
        except OSError as error:
            raise Unreachable(str(error)) from error
        connection.sock.settimeout(self._timeout)
        self._opened_at = time.monotonic()
        self.watch(connection.sock)
        return connection

    def request(self, method: str, path: str, body: bytes | None = None) -> http.client.HTTPResponse:
        """Send a request, to a path relative to `engine_url`. Closing the response ends the connection."""
        is_fresh = time.monotonic() - self._opened_at < _FRESH_SECONDS
        connection, self._unused = self._unused if self._unused and is_fresh else self.open(), None
        with connection.sock:  # it stays open for as long as the response reads from it
            with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may come before the body's end
                connection.request(method, urljoin(f"{self._url.path}/", path), body, self._headers)
                self.was_sent = True
            return connection.getresponse()

    def close(self) -> None:
        """Close a connection on which no request was sent."""
        if self._unused:
            self._unused.close()


def engine_url(model: ServedModel) -> str:
    if not model.settings.engine_url:
        raise Unsupported(
            f"{model.id} has no engine. Its operator can set engine_url, input_price and output_price "
            f'under [models."{model.id}"] in the file that TOKENTELL_CONFIG names'
        )
    return model.settings.engine_url.rstrip("/")
