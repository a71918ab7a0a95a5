"""Replacing a Responses request's `previous_response_id` and item references with what they name.

It is done before the request is read, so everything after it sees a conversation that was sent whole.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from tokentell.admission import current_ticket
from tokentell.conversation import Json
from tokentell.errors import ItemNotFound
from tokentell.formats.body import Body
from tokentell.formats.json_text import parse_json
from tokentell.limits import RESOLVED
from tokentell.storage.responses import StoredResponses

_LONGEST_REFERENCE = 500  # bytes; a longer item is not looked into


class Resolved(NamedTuple):
    earlier: list[str]  # the ids of the responses that it goes on from
    items: list[Raw]  # its own
    data: bytes | None = None  # the whole body; None if it names nothing


class _Item(msgspec.Struct):
    id: str | None = None
    type: str | None = None
    role: Any = None
    content: Any = None
    summary: Any = None
    encrypted_content: Any = None


_read_item = msgspec.json.Decoder(_Item).decode


def resolve_body(body: Body, stored: StoredResponses) -> tuple[Body, Resolved]:
    if body.known.number:  # they were prepared as they stand, so none is a reference
        others = body.items[body.known.number :]
        if not (body.fields.get("previous_response_id") or any(map(_reference, others))):
            return body, Resolved([], [])
        body = body.with_all_items()
    resolved = resolve(body.fields | ({"input": body.items} if body.items else {}), stored)
    return Body("responses", resolved.data) if resolved.data else body, resolved


def resolve_fields(format_name: str, body: Json, stored: StoredResponses) -> Json:
    """A parsed body in any format, with what it names in place."""
    data = resolve(body, stored).data if format_name == "responses" else None
    return parse_json(data) if data else body


def resolve(fields: Json, stored: StoredResponses) -> Resolved:
    """Resolve a body's fields. A value of the wrong type is left for the reader to report."""
    given, previous = fields.get("input"), fields.get("previous_response_id")
    if not (isinstance(given, str | list | None) and isinstance(previous, str | None)):
        return Resolved([], [])
    listed = [{"role": "user", "content": given}] if isinstance(given, str) else given or []
    items = [item if type(item) is Raw else Raw(msgspec.json.encode(item)) for item in listed]
    references = {index: reference for index, item in enumerate(items) if (reference := _reference(item))}
    if not (references or previous):
        return Resolved([], items)
    earlier, history = stored.conversation(previous) if previous else ([], [])
    found = stored.items({item_id for item_id, _ in references.values()})
    for index, (item_id, is_needed) in references.items():
        if is_needed and item_id not in found:
            raise ItemNotFound(item_id)
        items[index] = found.get(item_id, items[index])
    RESOLVED.check(size := sum(map(len, whole := history + items)))
    ticket = current_ticket.get()
    ticket.grow(max(size - ticket.size, 0))  # an item may be named many times
    return Resolved(
        earlier, items, msgspec.json.encode(fields | {"input": whole, "previous_response_id": None})
    )


def _reference(data: Raw) -> tuple[str, bool] | None:
    """The id that an item stands for, and whether the request fails without it.

    Some clients send back a reasoning item with nothing but its id, which OpenAI looks up too.
    """
    if len(data) <= _LONGEST_REFERENCE:
        with suppress(ValueError, RecursionError):
            item = _read_item(data)
            is_bare = not (item.role or item.content or item.summary or item.encrypted_content)
            if item.id is not None and is_bare and item.type in (None, "item_reference", "reasoning"):
                return item.id, item.type != "reasoning"
    return None
