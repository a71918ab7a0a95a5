"""What the three generation endpoints do."""

import socket
from collections.abc import Iterator
from functools import partial
from itertools import chain

from flask import Response, request

from tokentell.counting.memory import BodyCounter
from tokentell.errors import CallerGone, UnknownModel
from tokentell.exchange import Event
from tokentell.formats import FORMATS
from tokentell.formats.json_text import parse_json
from tokentell.formats.replies import REPLIES
from tokentell.formats.replies.reply import Reply
from tokentell.formats.wishes import WISHES
from tokentell.gateway.cache import CacheUse
from tokentell.gateway.gateway import Caller, Gateway
from tokentell.gateway.generation import Generation
from tokentell.web.auth import cache_salt, caller_id
from tokentell.web.body import json_body, json_reply
from tokentell.web.errors import NoSuchModel, error_detail
from tokentell.web.logs import request_id

_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # the second is for nginx


def generate(format_name: str, counter: BodyCounter, gateway: Gateway) -> Response:
    body = parse_json(data := json_body())
    wishes, given = WISHES[format_name].read(body), FORMATS[format_name].read(_without_text(body))
    try:
        model = counter.catalogue.find(given.model, closed_too=True)
    except UnknownModel as error:
        raise NoSuchModel(f"{error}; GET /v1/models lists them") from None
    assert given.draft
    caller = Caller(caller_id(), cache_salt(), request.path, request_id.get())
    conversation = given.draft.conversation()
    count = partial(counter.count, format_name, data, caller.key_id, given)
    order = gateway.prepare(caller, model, conversation, wishes, count)
    cache = CacheUse(gateway, order)
    reply = REPLIES[format_name](
        caller.request_id, body, model.id, conversation.tools, order.input.tokens, cache.diagnosis()
    )
    generation = Generation(
        gateway, order, cache, partial(_has_hung_up, request.environ.get("gunicorn.socket"))
    )
    batches = generation.batches()
    if not wishes.stream:
        return json_reply(reply.fold(chain.from_iterable(batches)))
    first = next(batches)  # until the engine has spoken, or a heartbeat is due, its fault can be our status
    response = Response(
        _stream(reply, first, batches), headers=_STREAM_HEADERS, content_type="text/event-stream"
    )
    response.call_on_close(generation.close)
    return response


def _without_text(body: dict[str, object]) -> dict[str, object]:
    """That field is /v1/tokenize's alone."""
    return {name: value for name, value in body.items() if name != "text"}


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
    """A write would show it too, but only a stream writes."""
    try:
        return connection is not None and not socket.socket.recv(
            connection, 1, socket.MSG_PEEK | socket.MSG_DONTWAIT
        )
    except BlockingIOError:
        return False
    except OSError:
        return True
