"""Three wire formats, read into one conversation."""

from tokentell.formats.chat import ChatSchema
from tokentell.formats.messages import MessagesSchema
from tokentell.formats.request import BodySchema, Request
from tokentell.formats.responses import ResponsesSchema

FORMATS: dict[str, BodySchema[Request]] = {
    "chat": ChatSchema(),
    "messages": MessagesSchema(),
    "responses": ResponsesSchema(),
}
