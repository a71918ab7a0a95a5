"""The three wire formats, each read into one conversation."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from tokentell.conversation import Json
from tokentell.errors import InvalidField, InvalidRequest
from tokentell.formats.chat import ChatSchema
from tokentell.formats.messages import MessagesSchema
from tokentell.formats.request import BodySchema, Request
from tokentell.formats.responses import ResponsesSchema


class Format(NamedTuple):
    """A wire format: its reader, and the fields by which a body in it is recognised."""

    title: str
    schema: BodySchema[Request]
    items_field: str  # the list that grows from turn to turn
    content_fields: frozenset[str]  # beside `tools`, which they all have
    endpoints: str
    counting_fields: tuple[str, ...] = ()  # a generation takes these for unknown ones


FORMATS = {
    "chat": Format(
        "Chat Completions",
        ChatSchema(),
        "messages",
        frozenset({"messages", "functions"}),
        "/v1/chat/completions or /v1/tokenize",
        ("text",),
    ),
    "messages": Format(
        "Messages",
        MessagesSchema(),
        "messages",
        frozenset({"messages", "system"}),
        "/v1/messages or /v1/messages/count_tokens",
    ),
    "responses": Format(
        "Responses",
        ResponsesSchema(),
        "input",
        frozenset({"input", "instructions"}),
        "/v1/responses or /v1/responses/input_tokens",
    ),
}
CONTENT_FIELDS = frozenset().union(*(own.content_fields for own in FORMATS.values()))


def read_request(format_name: str, body: Any, *, ignoring: Collection[str] = ()) -> Request:
    """Read a parsed body, as if it lacked the fields in `ignoring`."""
    schema = FORMATS[format_name].schema
    if not isinstance(body, dict):
        return schema.read(body)
    if ignoring:
        body = body | dict.fromkeys(ignoring)
    if not (refusal := _other_format(format_name, body)):
        return schema.read(body)
    with suppress(InvalidField):  # the other format is the better explanation of that too
        if (request := schema.read(body)).builder:
            return request._replace(other_format=refusal)
    raise refusal


def item_index(path: str) -> int:
    """The index of the item that a path lies in: 7 for `messages[7].content[0]`, and -1 for `system`."""
    name, _, rest = path.partition("[")
    return int(rest.partition("]")[0]) if name in ("messages", "input") and rest else -1


def _other_format(format_name: str, body: Json) -> InvalidRequest | None:
    """Return the error for content in another format's field, which this one would drop in silence."""
    own = FORMATS[format_name]
    # An empty list of messages still tells the format.
    given = {n for n in CONTENT_FIELDS.intersection(body) if body[n] or (n == "messages" and body[n] == [])}
    if not (foreign := sorted(given - own.content_fields)):
        return None
    candidates = (name for name, other in FORMATS.items() if other.content_fields.intersection(foreign))
    name = max(candidates, key=lambda name: len(given & FORMATS[name].content_fields))
    return InvalidRequest(
        f"a {own.title} request has no `{foreign[0]}`; is it in another format? It looks like "
        f"{FORMATS[name].title} (`{name}`), which goes to {FORMATS[name].endpoints}"
    )
