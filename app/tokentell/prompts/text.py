"""Counting bare text, with no chat formatting and no start token."""

from collections.abc import Sequence
from itertools import repeat

from tokentell.errors import TooLarge
from tokentell.limits import utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Segment

MAX_TEXT_BYTES = 4_000_000


def count_text(model: ServedModel, text: str) -> int:
    return model.tokenizer.count(text_prompt(model, text))


def count_text_field(model: ServedModel, text: str) -> int:
    """Count a request's `text`, which has a limit that files and Python strings do not."""
    if utf8_length(text) > MAX_TEXT_BYTES:
        raise TooLarge("text too long")
    return count_text(model, text)


def count_texts(model: ServedModel, texts: Sequence[str]) -> list[int]:
    tokenizer = model.tokenizer
    return tokenizer.count_each(list(map(Segment._make, zip(texts, repeat(tokenizer.special_in_text)))))


def text_prompt(model: ServedModel, text: str) -> Prompt:
    return [Segment(text, model.tokenizer.special_in_text)]
