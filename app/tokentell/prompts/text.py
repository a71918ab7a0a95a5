"""Counting bare text, with no chat formatting and no start token."""

from collections.abc import Sequence
from itertools import pairwise, repeat

from tokentell.errors import TooLarge
from tokentell.limits import utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Segment

MAX_TEXT_BYTES = 4_000_000


def count_text(model: ServedModel, text: str) -> int:
    return model.tokenizer.count(text_prompt(model, text))


def check_text_field(parts: Sequence[str]) -> None:
    """A request's `text` has a limit that files and Python strings do not."""
    if sum(map(utf8_length, parts)) > MAX_TEXT_BYTES:
        raise TooLarge("text too long")


def count_text_field(model: ServedModel, parts: Sequence[str]) -> int:
    """Count a request's `text`. Its parts are joined, except where the tokenizer could have cut it."""
    check_text_field(parts)
    tokenizer, joined = model.tokenizer, [[parts[0]]]
    for before, part in pairwise(parts):
        if tokenizer.safe_cut and tokenizer.safe_cut.match(before[-1] + part[:1], 1):
            joined.append([])
        joined[-1].append(part)
    return tokenizer.count([Segment("".join(own), tokenizer.special_in_text) for own in joined])


def count_texts(model: ServedModel, texts: Sequence[str]) -> list[int]:
    tokenizer = model.tokenizer
    pairs = zip(texts, repeat(tokenizer.special_in_text))
    segments = map(tuple.__new__, repeat(Segment), pairs)  # with no Python call for each
    return tokenizer.count_each(list(segments))


def text_prompt(model: ServedModel, text: str) -> Prompt:
    return [Segment(text, model.tokenizer.special_in_text)]
