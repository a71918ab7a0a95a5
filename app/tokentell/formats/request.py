"""A body's own fields, checked by marshmallow, and what reading them gives."""

from typing import Any, Generic, NamedTuple, TypeVar

from marshmallow import EXCLUDE, Schema, ValidationError, fields

from tokentell.errors import InvalidField
from tokentell.formats.draft import Draft
from tokentell.formats.node import Node

T = TypeVar("T")


class Request(NamedTuple):
    model: str
    text: str | None  # counted as it is, in place of the conversation
    draft: Draft | None


class Nested(fields.Raw):
    """A field whose inside the format's reader checks, through `Node`."""


class BodySchema(Schema, Generic[T]):
    class Meta:
        unknown = EXCLUDE  # the body of a real request can be sent unchanged

    items_field = "messages"  # the list that grows from turn to turn
    error_messages = {"type": "Not an object."}  # noqa: RUF012

    def read(self, body: Any) -> T:
        try:
            return self.read_fields(Node(self.load(body)))
        except ValidationError as error:
            path, faults = next(iter(error.normalized_messages().items()))
            while isinstance(faults, dict):  # of a list's items
                index, faults = next(iter(faults.items()))
                path += f"[{index}]"
            raise InvalidField(f"{'the body' if path == '_schema' else path}: {faults[0]}") from None

    def read_fields(self, body: Node) -> T:
        raise NotImplementedError
