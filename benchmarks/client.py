"""A client that costs little beside the servers: bodies are encoded first, and replies parsed after."""

import json
import secrets
import select
import socket
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from benchmarks.corpus import Json

KEY = f"sk-{secrets.token_hex(24)}"
OTHER_KEY = f"{KEY}-other"


class Call(NamedTuple):
    port: int
    wire: bytes


class Refused(RuntimeError):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"{status}: {body[:300]!r}")
        self.status = status


def call(port: int, path: str, body: Json, key: str = KEY) -> Call:
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))  # as the SDKs write it
    return raw_call(port, path, text.encode(errors="backslashreplace"), key)


def count_call(port: int, model_id: str, fields: Json, key: str = KEY) -> Call:
    """A count of these fields, or a batch, a fit or a split if they have its own."""
    paths = {"items": "/v1/tokenize/batch", "request": "/v1/fit", "max_tokens": "/v1/split"}
    path = next((paths[name] for name in paths if name in fields), "/v1/tokenize")
    return call(port, path, {"model": model_id, **fields}, key)


def raw_call(port: int, path: str, data: bytes, key: str = KEY) -> Call:
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    )
    return Call(port, head.encode() + data)


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def receive(self) -> bytes:
        status, length = self._replies.readline(), None
        while (line := self._replies.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        body = self._chunks() if length is None else self._replies.read(length)
        if b" 200 " not in status:
            raise Refused(int(status.split()[1]), body)
        return body

    def _chunks(self) -> bytes:
        body = b""
        while length := int(self._replies.readline(), 16):
            body += self._replies.read(length + 2)[:-2]
        self._replies.readline()
        return body

    def is_closed(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])  # an idle one is readable only at its end

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


_open: dict[int, Connection] = {}


def timed(request: Call) -> tuple[float, Any]:
    """Seconds from the first byte sent to the last received, on a connection kept open as SDKs do."""
    connection = _open.get(request.port)
    if connection is None or connection.is_closed():
        connection = _open[request.port] = Connection(request.port)
    start = time.perf_counter()
    connection.send(request.wire)
    body = connection.receive()
    return time.perf_counter() - start, json.loads(body)


def timed_anew(request: Call) -> tuple[float, Any]:
    """Seconds from connecting to the last byte received."""
    start = time.perf_counter()
    with closing(Connection(request.port)) as connection:
        connection.send(request.wire)
        body = connection.receive()
        return time.perf_counter() - start, json.loads(body)


def per_second(requests: Sequence[Call], width: int = 8) -> float:
    """Requests a second, with `width` of them in flight on connections that stay open."""
    connections = [Connection(requests[0].port) for _ in range(width)]
    start = time.perf_counter()
    for index in range(len(requests) + width):
        connection = connections[index % width]
        if index >= width:
            connection.receive()
        if index < len(requests):
            connection.send(requests[index].wire)
    seconds = time.perf_counter() - start
    for connection in connections:
        connection.close()
    return len(requests) / seconds
