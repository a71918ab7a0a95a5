"""A request's body, parsed only as far as it is needed."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from tokentell.conversation import Json
from tokentell.errors import TokentellError
from tokentell.formats import FORMATS, read_request
from tokentell.formats.json_text import parse_json, surely_few_values
from tokentell.formats.request import Request
from tokentell.formats.splicing import MARK, KnownItems, text_in_parts

SMALLEST_SPLIT = 16_000  # bytes; a smaller body is quicker to read whole

NO_ITEMS = KnownItems()

_TOOL_FIELDS = ("tools", "functions")
_MARK_ITEM = msgspec.Raw(msgspec.json.encode(MARK))
_split = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | dict | str | int | float | bool | None]).decode  # type: ignore[type-arg]


class Body:
    """A request's body. A long one is split, so that its last turns can be read without the rest.

    The items and tools of a split body stay JSON text, and `heading` has the model, the options and the
    system text. For a body that is not split `heading` has everything, and `items` is empty.
    Items that are `known` are not even split, and have empty ones in their places.
    """

    def __init__(
        self, format_name: str, data: bytes, *, ignoring: Collection[str] = (), known: KnownItems = NO_ITEMS
    ) -> None:
        self.format_name, self.data, self._ignoring = format_name, data, ignoring
        self._items_field = FORMATS[format_name].items_field
        self._whole: Request | None = None
        self.items: list[msgspec.Raw] = []
        self.tools: dict[str, list[msgspec.Raw]] = {}
        self.known = NO_ITEMS
        if len(data) < SMALLEST_SPLIT or not (
            (known.number and self._try_to_split(known))
            or self._try_as_text()
            or self._try_to_split(NO_ITEMS)
        ):
            self.heading_fields: Json = parse_json(data)
            self.heading = self._whole = self._read(self.heading_fields)

    def with_all_items(self) -> "Body":
        return Body(self.format_name, self.data, ignoring=self._ignoring)

    @property
    def fields(self) -> Json:
        """The body's own fields. Tools that were not parsed are put on one line, to suit an event stream."""
        tools = {
            name: [msgspec.Raw(bytes(tool).translate(None, b"\r\n")) for tool in own]
            for name, own in self.tools.items()
        }
        return self.heading_fields | tools

    @property
    def last_mention(self) -> str:
        """The path of the last reference to a deferred tool. Items that are read apart have none."""
        return self._whole.builder.last_mention if self._whole and self._whole.builder else ""

    def whole(self) -> Request:
        self._whole = self._whole or self._read(parse_json(self.data))
        return self._whole

    def items_from(self, first: int) -> Request:
        """Read the items from this index on, and nothing else."""
        body = parse_json(msgspec.json.encode({"model": "", self._items_field: self.items[first:]}))
        return FORMATS[self.format_name].schema.read(body, first)

    def _try_to_split(self, known: KnownItems) -> bool:
        """Split a long body, and return whether that was done.

        A faulty body is not split, since only reading it whole reports the right fault first.
        """
        if not surely_few_values(self.data):
            return False
        with suppress(TokentellError, ValueError, RecursionError):
            fields: Json = _split(known.left_out_of(self.data))
            names = [n for n in (self._items_field, *_TOOL_FIELDS) if isinstance(fields.get(n), list)]
            lists = {name: fields[name] for name in names if fields[name]}
            items = lists.pop(self._items_field, [])
            if known.number and items[:1] != [_MARK_ITEM]:
                return False
            self.heading_fields = parse_json(msgspec.json.encode(fields | {name: [] for name in names}))
            self.heading = self._read(self.heading_fields)
            if not self.heading.other_format:
                self.items = [msgspec.Raw()] * known.number + items[1:] if known.number else items
                self.tools, self.known = lists, known
                return True
        return False

    def _try_as_text(self) -> bool:
        """Read a body that is mostly one long `text`, and return whether it was."""
        with suppress(TokentellError, ValueError):
            if found := text_in_parts(self.data):
                parts, marked = found
                self.heading_fields = parse_json(marked)
                request = self._read(self.heading_fields)
                if request.text and request.text[0].startswith(MARK):
                    self.heading = self._whole = request._replace(text=[*parts, request.text[0][len(MARK) :]])
                    return True
        return False

    def _read(self, body: Any) -> Request:
        return read_request(self.format_name, body, ignoring=self._ignoring)
