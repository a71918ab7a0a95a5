"""How much one request may hold. Each limit is well above real use, and bounds its time and memory."""

from collections.abc import Mapping
from typing import NamedTuple

from tokentell.errors import OverLimit

MAX_BODY_BYTES = 32 << 20

_SLICE = 16_384


class Limit(NamedTuple):
    """The most that a request may hold of something, with the words that name it in the error."""

    most: int
    unit: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise OverLimit(f"the request is over the limit of {self.most:,} {self.unit}")


RESOLVED = Limit(MAX_BODY_BYTES, "bytes of input, with the stored items that it names")
VALUES = Limit(1_000_000, "JSON values")
MESSAGES = Limit(50_000, "messages")
TOOLS = Limit(10_000, "tools")
IMAGES = Limit(10_000, "images")
PDFS = Limit(100, "PDFs")
PDF_TIME = Limit(30_000, "milliseconds to read PDFs")
PDF_TEXT = Limit(16_000_000, "characters in PDFs")
CALLS = Limit(50_000, "tool calls")
CALLS_IN_A_TURN = Limit(1_000, "tool calls in one turn")  # formats match results to calls by searching
ARGUMENTS = Limit(250_000, "JSON values in calls' arguments")
NAME = Limit(512, "characters in a tool's name")  # formats repeat it in every result
PROMPT = Limit(16_000_000, "bytes of prompt, as the model's template lays it out")
LINKED = Limit(160 << 20, "bytes of images, with a linked one as often as it is shown")
POSITIONS = Limit(16_000_000, "tokens to match with the cache")  # a small image can declare many
LAID_OUT = Limit(30_000, "messages, parts, calls and tools to inspect")
LISTED = Limit(2_000_000, "tokens to list")
CHUNKS = Limit(50_000, "times max_tokens in a text to split")

REQUESTS_WORTH = 4  # of each limit, for a call that makes many counts


class Tally(dict[Limit, int]):
    """How much of each limited thing a request holds so far. Adding past a limit raises `OverLimit`."""

    def add(self, limit: Limit, amount: int = 1) -> None:
        self[limit] = total = self.get(limit, 0) + amount
        limit.check(total)


def limit_share(amounts: Mapping[Limit, int]) -> float:
    """The largest share that any of these amounts takes of its limit."""
    return max(amount / limit.most for limit, amount in amounts.items())


def utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    # Most slices are ASCII even where the whole is not, and those encode far faster.
    return sum(len(text[start : start + _SLICE].encode()) for start in range(0, len(text), _SLICE))
