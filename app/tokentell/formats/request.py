"""A body's own fields, checked by marshmallow, and what reading them gives."""

from typing import Any, NamedTuple

from marshmallow import EXCLUDE, Schema, ValidationError, fields, post_load

from tokentell.conversation import Json
from tokentell.errors import InvalidField
from tokentell.formats.draft import Draft
from tokentell.formats.node import Node


class Request(NamedTuple):
    model: str
    text: str | None  # counted as it is, in place of the conversation
    draft: Draft | None


class Nested(fields.Raw):
    """A field whose inside the format's reader checks, through `Node`."""


class RequestSchema(Schema):
    class Meta:
        unknown = EXCLUDE  # the body of a real request can be sent unchanged

    error_messages = {"type": "Not an object."}  # noqa: RUF012

    def read(self, body: Any) -> Request:
        try:
            request: Request = self.load(body)
        except ValidationError as error:
            path, faults = next(iter(error.normalized_messages().items()))
            raise InvalidField(f"{'the body' if path == '_schema' else path}: {faults[0]}") from None
        return request

    def read_conversation(self, body: Node) -> Draft | None:
        raise NotImplementedError

    @post_load
    def _to_request(self, data: Json, **_: Any) -> Request:
        return Request(data.get("model") or "", data.get("text"), self.read_conversation(Node(data)))
