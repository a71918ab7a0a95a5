"""A body whose lists are still JSON text, so that the last few messages can be read without the rest."""

from typing import Any

import msgspec

from tokentell.conversation import Message
from tokentell.formats.json_text import parse_json
from tokentell.formats.request import BodySchema, Request

_TOOL_FIELDS = ("tools", "functions")

_split = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | dict | str | int | float | bool | None]).decode  # type: ignore[type-arg]


class SplitBody:
    def __init__(self, schema: BodySchema[Request], data: bytes) -> None:
        """Raises `ValueError` for a body that only the whole parser can read, or explain."""
        self._schema = schema
        self._fields: dict[str, Any] = _split(data)
        self.items = self._take_list(schema.items_field)
        self.tools = msgspec.json.encode([self._take_list(name) for name in _TOOL_FIELDS])

    def heading(self) -> Request:
        """What the body has beside its items and tools."""
        return self._read(self._fields)

    def items_from(self, start: int) -> Request:
        return self._read({"model": "", self._schema.items_field: self.items[start:]})

    def index_of(self, message: Message) -> int:
        """Of the item that an assistant message began with."""
        return int(message.path.removeprefix(self._schema.items_field).strip("[]"))

    def _take_list(self, name: str) -> list[msgspec.Raw]:
        value = self._fields.get(name)
        if not isinstance(value, list):
            return []
        self._fields[name] = []
        return value

    def _read(self, fields: dict[str, Any]) -> Request:
        return self._schema.read(parse_json(msgspec.json.encode(fields)))
