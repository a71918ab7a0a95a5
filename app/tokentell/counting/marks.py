"""Marks to find things by. The engines give no offsets, so a prompt is laid out again with marks in it."""

import secrets
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokentell.conversation import Image, Message
from tokentell.plugin import Prompt, Segment

_SECRET = str(10**19 + secrets.randbelow(10**19))  # digits, which no template escapes or capitalises


def mark(number: int) -> str:
    return f"{_SECRET}{number}_"


def split_at_marks(prompt: Prompt) -> tuple[list[int], list[list[Segment]]]:
    """The marks' numbers as they stand in the prompt, and what lies before, between and after them."""
    numbers: list[int] = []
    stretches: list[list[Segment]] = [[]]
    for text, special in prompt:
        first, *others = text.split(_SECRET)
        stretches[-1] += [Segment(first, special)] if first else []
        for other in others:
            number, _, piece = other.partition("_")
            numbers.append(int(number))
            stretches.append([Segment(piece, special)] if piece else [])
    return numbers, stretches


def with_marks_for_images(message: Message, marks: Iterator[str]) -> Message:
    """Each joins a text, since a part of its own could change the layout."""
    if not message.images:
        return message
    runs: list[list[str]] = [[]]
    for part in message.parts:
        if isinstance(part, Image):
            runs[-1].append(next(marks))
        else:
            runs.append([part])
    leading, *texts = map("".join, runs)
    return replace(message, parts=(leading + "".join(texts[:1]), *texts[1:]))


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How far they are equal."""
    ends = range(1, min(len(first), len(second)) + 1)
    return bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
