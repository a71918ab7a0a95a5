"""A prompt as a chain of hashes, one for each whole block of tokens."""

import hashlib
import re
import secrets
from array import array
from dataclasses import replace
from itertools import accumulate, cycle, islice

from tokentell.conversation import Conversation, Image, Message
from tokentell.counting.tokens import Counted, image_tokens, render
from tokentell.models.served import ServedModel
from tokentell.plugin import Segment

_MARK = secrets.token_hex(8)  # no caller can spell it
_MARKS = re.compile(rf"{_MARK}(\d+);")


def block_hashes(model: ServedModel, counted: Counted, seed: bytes) -> list[bytes]:
    """Each covers the seed and all that comes before it, so a match is a match of the whole start."""
    size = model.settings.cache_block_tokens
    positions = memoryview(_positions(model, counted))
    hasher, hashes = hashlib.sha256(seed), []
    for end in range(size, len(positions) + 1, size):
        hasher.update(positions[end - size : end])
        hashes.append(hasher.digest()[:16])
    return hashes


def _positions(model: ServedModel, counted: Counted) -> "array[int]":
    """The token ids, and in each image's place as many numbers from its hash as it counts."""
    positions = array("Q")
    for run in counted.runs:
        positions.fromlist(run.ids)
    images = counted.conversation.images
    for place, number in sorted(_image_places(model, counted.conversation, len(images)), reverse=True):
        words = array("Q", hashlib.sha256(images[number].data).digest())
        positions[place:place] = array("Q", islice(cycle(words), image_tokens(images[number])))
    return positions


def _image_places(model: ServedModel, conversation: Conversation, images: int) -> list[tuple[int, int]]:
    """How many tokens precede each image, to within one for each image before it, and its number.

    The engines give no offsets, so the prompt is laid out again with a mark where each image stands.
    """
    if not images:
        return []
    numbers = iter(range(images))
    marked = [_marked(message, [next(numbers) for _ in message.images]) for message in conversation.messages]
    stretches: list[list[Segment]] = [[]]
    found: list[int] = []
    for text, special in render(model, replace(conversation, messages=tuple(marked))):
        for index, piece in enumerate(_MARKS.split(text)):
            if index % 2:
                found.append(int(piece))
                stretches.append([])
            else:
                stretches[-1].append(Segment(piece, special))
    places = dict(zip(found, accumulate(map(model.tokenizer.count, stretches[:-1])), strict=True))
    # A format can drop a mark along with old reasoning. Its image then counts as the prompt's start.
    return [(places.get(number, 0), number) for number in range(images)]


def _marked(message: Message, numbers: list[int]) -> Message:
    """Each mark joins a text, since a part of its own could change the layout."""
    if not numbers:
        return message
    marks, leading = iter(numbers), ""
    texts: list[str] = []
    for part in message.parts:
        if not isinstance(part, Image):
            texts.append(part)
        elif texts:
            texts[-1] += f"{_MARK}{next(marks)};"
        else:
            leading += f"{_MARK}{next(marks)};"
    return replace(message, parts=(leading + "".join(texts[:1]), *texts[1:]))
