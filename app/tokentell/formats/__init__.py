"""Three wire formats, read into one conversation."""

from typing import Any

from tokentell.errors import InvalidRequest
from tokentell.formats.chat import ChatSchema
from tokentell.formats.messages import MessagesSchema
from tokentell.formats.request import BodySchema, Request
from tokentell.formats.responses import ResponsesSchema

FORMATS: dict[str, BodySchema[Request]] = {
    "chat": ChatSchema(),
    "messages": MessagesSchema(),
    "responses": ResponsesSchema(),
}

_CONTENT_FIELDS = {"messages", "system", "input", "instructions"}


def read_named(format_name: str, body: Any) -> Request:
    """For a format that a person named, and may have named wrongly."""
    schema = FORMATS[format_name]
    for name in _CONTENT_FIELDS.intersection(body if isinstance(body, dict) else ()) - schema.fields.keys():
        raise InvalidRequest(f"a {format_name} request has no `{name}`; is it in another format?")
    return schema.read(body)
