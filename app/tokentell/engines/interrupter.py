"""Ending, from another thread, an HTTP request that is blocked on its socket."""

import socket
from contextlib import suppress
from typing import Any


class Interrupter:
    """Watches a request's socket, so that `interrupt` can shut it down."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self.interrupted = False

    def watch(self, connected: socket.socket) -> None:
        """Take the request's socket. It is shut down at once if the interruption came first."""
        self._socket = connected
        if self.interrupted:
            self.interrupt()

    def trace(self, step: str, details: dict[str, Any]) -> None:
        """Watch httpx's socket. This is its `trace` extension, for a client that keeps no connection open."""
        if step.endswith(("connect_tcp.complete", "start_tls.complete")):
            self.watch(details["return_value"].get_extra_info("socket"))

    def interrupt(self) -> None:
        self.interrupted = True
        if self._socket:
            with suppress(OSError):  # it has closed already
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
