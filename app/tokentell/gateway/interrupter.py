"""Ending, from another thread, an HTTP request that is blocked on its socket."""

import socket
from contextlib import suppress
from typing import Any


class Interrupter:
    """Learns a request's socket, so that `interrupt` can shut it down.

    Give it to httpx as the `trace` extension, on a client that keeps no connection open.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self.interrupted = False

    def __call__(self, step: str, details: dict[str, Any]) -> None:
        if step.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self.interrupted:
                self.interrupt()

    def interrupt(self) -> None:
        self.interrupted = True
        if self._socket:
            with suppress(OSError):  # it has closed already
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
