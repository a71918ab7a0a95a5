"""What the three generation endpoints do."""

import socket
from collections.abc import Iterator
from functools import partial
from itertools import chain

from flask import Response, request

from tokentell.errors import CallerGone, UnknownModel
from tokentell.events import Event
from tokentell.formats.replies.reply import Reply
from tokentell.gateway.gateway import Gateway
from tokentell.gateway.request import Caller
from tokentell.gateway.session import CALLERS_HEADERS
from tokentell.web.auth import caller_identity
from tokentell.web.body import json_body, json_reply
from tokentell.web.errors import NoSuchModel, error_detail
from tokentell.web.logs import request_id

_HEADERS = {name: f"HTTP_{name.upper().replace('-', '_')}" for name in CALLERS_HEADERS}
_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # the second is for nginx


def generate(format_name: str, gateway: Gateway) -> Response:
    """Start a generation, and answer with its reply, streamed or whole."""
    headers = {name: request.environ[key] for name, key in _HEADERS.items() if key in request.environ}
    caller = Caller(caller_identity(), request.path, request_id.get(), headers)
    has_hung_up = partial(_has_hung_up, request.environ.get("gunicorn.socket"))
    try:
        generation, reply = gateway.start(caller, format_name, json_body(), has_hung_up)
    except UnknownModel as error:
        raise NoSuchModel(error, gateway.preparer.catalogue) from None
    batches = generation.batches()
    if not generation.is_streamed:
        return json_reply(reply.fold(chain.from_iterable(batches)))
    first = next(batches)  # until the engine has spoken, or a heartbeat is due, its fault can be our status
    response = Response(
        _stream(reply, first, batches), headers=_STREAM_HEADERS, content_type="text/event-stream"
    )
    response.call_on_close(generation.close)
    response.call_on_close(reply.close)
    return response


def _stream(reply: Reply, first: list[Event], batches: Iterator[list[Event]]) -> Iterator[bytes]:
    try:
        yield reply.started() + reply.write(first)
        for events in batches:
            yield reply.write(events) or reply.heartbeat
    except CallerGone:
        return
    except Exception as error:
        yield reply.failed(error_detail(error)[1])


def _has_hung_up(connection: socket.socket | None) -> bool:
    """Whether the caller has closed its socket. A write would show it too, but only a stream writes."""
    try:
        return connection is not None and not socket.socket.recv(
            connection, 1, socket.MSG_PEEK | socket.MSG_DONTWAIT
        )
    except BlockingIOError:
        return False
    except OSError:
        return True
