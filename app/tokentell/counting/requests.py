"""What a request counts, read whole."""

from tokentell.counting.tokens import count_conversation, count_text
from tokentell.errors import InvalidRequest, TooLarge
from tokentell.formats.request import Request
from tokentell.models.served import ServedModel

MAX_TEXT_BYTES = 4_000_000

_SLICE = 16_384


def count_request(model: ServedModel, request: Request) -> int:
    if request.text is not None:
        if _utf8_length(request.text) > MAX_TEXT_BYTES:
            raise TooLarge("text too long")
        return count_text(model, request.text)
    if request.draft is None:
        raise InvalidRequest("send `text` or `messages`")
    return count_conversation(model, request.draft.conversation()).tokens


def _utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    # Most slices are ASCII even where the whole is not, and those encode far faster.
    return sum(len(text[start : start + _SLICE].encode()) for start in range(0, len(text), _SLICE))
