"""The bodies of /v1/fit and /v1/split."""

from typing import NamedTuple

from marshmallow import RAISE, fields, validate

from tokentell.conversation import Json
from tokentell.formats.node import Node
from tokentell.formats.recognition import FORMAT_CHOICE, Conversational, recognise
from tokentell.formats.request import BodySchema


class FitRequest(NamedTuple):
    format: str
    request: Json
    max_tokens: int
    model: str = ""  # counts it, in place of the request's own


class SplitRequest(NamedTuple):
    model: str
    text: str
    max_tokens: int


def _budget() -> fields.Integer:
    return fields.Integer(required=True, strict=True, validate=validate.Range(1, 10**9))


class FitRequestSchema(BodySchema[FitRequest]):
    class Meta:
        unknown = RAISE

    format = fields.String(required=True, validate=FORMAT_CHOICE)
    request = Conversational(required=True)
    max_tokens = _budget()
    model = fields.String(allow_none=True)

    def read_fields(self, body: Node) -> FitRequest:
        format_name, request = recognise(body.text("format"), body.fields["request"])
        return FitRequest(format_name, request, body.fields["max_tokens"], body.text("model"))


class SplitRequestSchema(BodySchema[SplitRequest]):
    class Meta:
        unknown = RAISE  # such as an overlap, which would be ignored

    model = fields.String(required=True)
    text = fields.String(required=True)
    max_tokens = _budget()

    def read_fields(self, body: Node) -> SplitRequest:
        return SplitRequest(**body.fields)
