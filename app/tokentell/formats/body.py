"""A request's body, parsed only as far as it is needed."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from tokentell.conversation import Json
from tokentell.errors import TokentellError
from tokentell.formats import FORMATS, read_request
from tokentell.formats.json_text import parse_json, surely_few_values
from tokentell.formats.request import Request

SMALLEST_SPLIT = 16_000  # bytes; a smaller body is quicker to read whole

_TOOL_FIELDS = ("tools", "functions")
_BEGINS_WITH_TEXT = re.compile(rb'[^\[]{0,200}"text":\s*"')  # a long text is not worth splitting
_split = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | dict | str | int | float | bool | None]).decode  # type: ignore[type-arg]


class Body:
    """A request's body. A long one is split, so that its last turns can be read without the rest.

    The items and tools of a split body stay JSON text, and `heading` has the model, the options and the
    system text. For a body that is not split `heading` has everything, and `items` is empty.
    """

    def __init__(self, format_name: str, data: bytes, *, ignoring: Collection[str] = ()) -> None:
        self.format_name, self._data, self._ignoring = format_name, data, ignoring
        self._items_field = FORMATS[format_name].items_field
        self._whole: Request | None = None
        self.items: list[msgspec.Raw] = []
        self.tools: dict[str, list[msgspec.Raw]] = {}
        if not self._try_to_split():
            self._fields: Json = parse_json(data)
            self.heading = self._whole = self._read(self._fields)

    @property
    def fields(self) -> Json:
        """The body's own fields. Tools that were not parsed are put on one line, to suit an event stream."""
        tools = {
            name: [msgspec.Raw(bytes(tool).translate(None, b"\r\n")) for tool in own]
            for name, own in self.tools.items()
        }
        return self._fields | tools

    @property
    def last_mention(self) -> str:
        """The path of the last reference to a deferred tool. Items that are read apart have none."""
        return self._whole.builder.last_mention if self._whole and self._whole.builder else ""

    def whole(self) -> Request:
        self._whole = self._whole or self._read(parse_json(self._data))
        return self._whole

    def items_from(self, first: int) -> Request:
        """Read the items from this index on, and nothing else."""
        body = parse_json(msgspec.json.encode({"model": "", self._items_field: self.items[first:]}))
        return FORMATS[self.format_name].schema.read(body, first)

    def item_index(self, path: str) -> int:
        """The index of the item that a path lies in: 7 for `messages[7].content[0]`, and -1 for `system`."""
        name, _, rest = path.partition("[")
        return int(rest.partition("]")[0]) if name == self._items_field and rest else -1

    def _try_to_split(self) -> bool:
        """Split a long body, and return whether that was done.

        A faulty body is not split, since only reading it whole reports the right fault first.
        """
        data = self._data
        if len(data) >= SMALLEST_SPLIT and not _BEGINS_WITH_TEXT.match(data) and surely_few_values(data):
            with suppress(TokentellError, ValueError, RecursionError):
                fields: Json = _split(data)
                names = [n for n in (self._items_field, *_TOOL_FIELDS) if isinstance(fields.get(n), list)]
                self._fields = parse_json(msgspec.json.encode(fields | {name: [] for name in names}))
                self.heading = self._read(self._fields)
                if self.heading.other_format:
                    return False
                self.tools = {name: fields[name] for name in names if fields[name]}
                self.items = self.tools.pop(self._items_field, [])
                return True
        return False

    def _read(self, body: Any) -> Request:
        return read_request(self.format_name, body, ignoring=self._ignoring)
