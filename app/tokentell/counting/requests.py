"""What a request counts, read whole."""

from tokentell.counting.tokens import count_conversation, count_text
from tokentell.errors import InvalidRequest, TooLarge
from tokentell.formats.request import Request
from tokentell.limits import utf8_length
from tokentell.models.served import ServedModel

MAX_TEXT_BYTES = 4_000_000


def count_request(model: ServedModel, request: Request) -> int:
    if request.text is not None:
        if utf8_length(request.text) > MAX_TEXT_BYTES:
            raise TooLarge("text too long")
        return count_text(model, request.text)
    if request.draft is None:
        raise InvalidRequest("send `text` or `messages`")
    return count_conversation(model, request.draft.conversation()).tokens
