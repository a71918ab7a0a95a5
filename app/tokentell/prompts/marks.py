"""Marks to find things by. Templates give no offsets, so a marked copy is rendered too."""

import secrets
from collections.abc import Iterator
from dataclasses import replace

from tokentell.conversation import Image, Message
from tokentell.plugin import Prompt, Segment

_SECRET = str(10**19 + secrets.randbelow(10**19))  # digits, which no template escapes or capitalises


def mark(number: int) -> str:
    return f"{_SECRET}{number}_"


def split_at_marks(prompt: Prompt) -> tuple[list[int], list[list[Segment]]]:
    """The marks' numbers as they stand in the prompt, and what lies before, between and after them."""
    numbers: list[int] = []
    between: list[list[Segment]] = [[]]
    for text, special in prompt:
        first, *others = text.split(_SECRET)
        between[-1] += [Segment(first, special)] if first else []
        for other in others:
            number, _, piece = other.partition("_")
            numbers.append(int(number))
            between.append([Segment(piece, special)] if piece else [])
    return numbers, between


def with_marks_for_images(message: Message, marks: Iterator[str]) -> Message:
    """Put a mark in each image's place. It joins a text, since a part of its own could change the layout."""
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
