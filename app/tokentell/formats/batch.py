"""Many /v1/tokenize bodies in one. Each item is checked later, so that it can fail on its own."""

from typing import Any, NamedTuple

from marshmallow import fields

from tokentell.formats import CONTENT_FIELDS
from tokentell.formats.node import Node
from tokentell.formats.recognition import FORMAT_CHOICE
from tokentell.formats.request import BodySchema, Nested

_OPTIONS = (
    "reasoning_effort",
    "thinking",
    "chat_template_kwargs",
    "tool_choice",
    "response_format",
    "continue_final_message",
    "add_generation_prompt",
)
_ITEMS_OWN = ("tools", "text", *sorted(CONTENT_FIELDS), *_OPTIONS)


class Batch(NamedTuple):
    model: str
    items: list[Any]
    format: str  # if it is given, the items are read as a data set's lines
    totals: bool


class BatchSchema(BodySchema[Batch]):
    model = fields.String(required=True)
    items = Nested(required=True)
    format = fields.String(allow_none=True, validate=FORMAT_CHOICE)

    def read_fields(self, body: Node) -> Batch:
        for name in filter(body.fields.get, _ITEMS_OWN):
            raise body.invalid(name, "It would go uncounted here. Give it in each item.")
        return Batch(
            body.text("model"),
            body.require("items", list),
            body.text("format"),
            bool(body.get("totals", bool)),
        )
