"""gunicorn's threaded worker, changed so that no one connection can hold the others up."""

import resource
import select
import socket
import struct
import sys
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

_LINGER = 10  # milliseconds


class Worker(ThreadWorker):  # type: ignore[misc]
    def run(self) -> None:
        # A stream takes two sockets, and the usual soft limit is 1,024.
        with suppress(ValueError, OSError):  # macOS has no hard limit, and refuses that as a soft one
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        sys.setswitchinterval(0.001)  # a small request needs the interpreter a dozen times, each after a wait
        self._spare_threads = self.wsgi.extensions["service"].admission.fit_to(self.cfg.threads)
        super().run()

    def enqueue_req(self, conn: Any) -> None:
        """Drop a caller that stops reading, or stops in the middle of its request."""
        if not conn.initialized:
            seconds = self.wsgi.extensions["service"].settings.caller_timeout
            patience = struct.pack("ll", int(seconds), int(seconds % 1 * 1e6))
            for option in socket.SO_SNDTIMEO, socket.SO_RCVTIMEO:
                conn.sock.setsockopt(socket.SOL_SOCKET, option, patience)
            with suppress(AttributeError, OSError):  # on Linux's TCP; the others begin anew after each byte
                conn.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(seconds * 1000))
        super().enqueue_req(conn)

    def handle(self, conn: Any) -> object:
        """Stay with a connection whose requests follow each other closely, while threads are plenty.

        Handing it to the main loop and back would be a tenth of a small request.
        """
        while (result := super().handle(conn)) is True and self.alive and self.nr_conns < self._spare_threads:
            (waiting := select.poll()).register(conn.sock, select.POLLIN)
            if not waiting.poll(_LINGER):
                break
        return result

    def finish_request(self, conn: Any, fs: "Future[object]") -> None:
        """Close in a thread. The main loop would wait up to 2 seconds for each caller to close its end."""
        if not fs.cancelled() and not fs.exception() and fs.result() is False:
            self.nr_conns -= 1
            self.tpool.submit(conn.close, graceful=True)
        else:
            super().finish_request(conn, fs)

    def set_accept_enabled(self, enabled: bool) -> None:
        """Close the port at a stop. While it is open, the kernel accepts connections that nobody serves."""
        super().set_accept_enabled(enabled)
        if not self.alive:
            while self.sockets:
                self.sockets.pop().close()
