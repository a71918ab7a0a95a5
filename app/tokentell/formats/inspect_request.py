"""The body of /v1/inspect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from marshmallow import RAISE, fields, validate

from tokentell.conversation import Json
from tokentell.formats.node import Node
from tokentell.formats.recognition import FORMAT_CHOICE, Conversational, recognise
from tokentell.formats.request import BodySchema
from tokentell.options import EFFORTS

INCLUDES = ("prompt", "ids", "pieces")


class InspectRequest(NamedTuple):
    model: str = ""  # wins over the requests' own
    text: str | None = None
    format: str = ""
    request: Json | None = None
    previous_format: str = ""
    previous: Json | None = None
    include: Sequence[str] = ()
    models: Sequence[str] = ()
    options: Sequence[Json] = ()
    efforts: Sequence[str] = ()


def _list(item: fields.Field[Any], most: int) -> fields.List[Any]:
    return fields.List(item, allow_none=True, validate=validate.Length(max=most))


class InspectRequestSchema(BodySchema[InspectRequest]):
    class Meta:
        unknown = RAISE  # a misspelt `previous` would look like no divergence

    model = fields.String(allow_none=True)
    text = fields.String(allow_none=True)
    format = fields.String(allow_none=True, validate=FORMAT_CHOICE)
    request = Conversational(allow_none=True)
    previous_format = fields.String(allow_none=True, validate=FORMAT_CHOICE)
    previous = Conversational(allow_none=True)
    include = _list(fields.String(validate=validate.OneOf(INCLUDES)), len(INCLUDES))
    models = _list(fields.String(), 64)
    options = _list(fields.Dict(), 16)
    efforts = _list(fields.String(validate=validate.OneOf(EFFORTS)), len(EFFORTS))

    def read_fields(self, body: Node) -> InspectRequest:
        given: Json = {name: value for name, value in body.fields.items() if value is not None}
        if "text" in given:
            body.require("model", str)
            for name in filter(given.get, ("request", "previous", "options", "efforts")):
                raise body.invalid(name, "Not with `text`, which has no template.")
            return InspectRequest(**given)
        if "request" not in given:
            body.require("request", dict)
        earlier = given.get("previous_format", body.require("format", str))
        given["format"], given["request"] = recognise(given["format"], given["request"])
        if "previous" in given:
            given["previous_format"], given["previous"] = recognise(earlier, given["previous"])
        return InspectRequest(**given)
