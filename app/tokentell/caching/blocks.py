"""A prompt as a chain of hashes, one for each whole block of tokens."""

import hashlib
from array import array
from dataclasses import replace
from itertools import accumulate, count, cycle, islice

import msgspec

from tokentell.conversation import Conversation, Json
from tokentell.counting.marks import mark, split_at_marks, with_marks_for_images
from tokentell.counting.tokens import Counted, image_tokens, render
from tokentell.exchange import Wishes
from tokentell.limits import POSITIONS
from tokentell.models.served import ServedModel


def switches(
    model: ServedModel, conversation: Conversation, wishes: Wishes
) -> tuple[Json, str | Json | None]:
    """The template options and `tool_choice`. They change the engine's prompt, though not our count."""
    return model.template_options(wishes.thinking), wishes.tool_choice if conversation.tools else None


def block_hashes(model: ServedModel, counted: Counted, wishes: Wishes, key_id: str) -> list[bytes]:
    """Each covers the seed and all that comes before it, so a match is a match of the whole start."""
    size = model.settings.cache_block_tokens
    if counted.tokens < size:
        return []
    seed = msgspec.json.encode(
        (key_id, model.id, *switches(model, counted.conversation, wishes)), order="sorted"
    )
    whole, hasher, hashes = memoryview(positions(model, counted)), hashlib.sha256(seed), []
    for end in range(size, len(whole) + 1, size):
        hasher.update(whole[end - size : end])
        hashes.append(hasher.digest()[:16])
    return hashes


def positions(model: ServedModel, counted: Counted) -> "array[int]":
    """The token ids, and in each image's place as many numbers from its hash as it counts."""
    POSITIONS.check(counted.tokens)
    ids = array("Q")
    for run in counted.runs:
        ids.fromlist(run.ids)
    images, whole, start = counted.conversation.images, array("Q"), 0
    for place, number in sorted(_image_places(model, counted.conversation, len(images))):
        words = array("Q", hashlib.sha256(images[number].data or images[number].link.encode()).digest())
        whole += ids[start:place] + array("Q", islice(cycle(words), image_tokens(images[number])))
        start = place
    return whole + ids[start:] if images else ids


def _image_places(model: ServedModel, conversation: Conversation, images: int) -> list[tuple[int, int]]:
    """How many tokens precede each image, to within one for each image before it, and its number."""
    if not images:
        return []
    marks = map(mark, count())
    marked = tuple(with_marks_for_images(message, marks) for message in conversation.messages)
    found, stretches = split_at_marks(render(model, replace(conversation, messages=marked)))
    places = dict(zip(found, accumulate(map(model.tokenizer.count, stretches[:-1])), strict=True))
    # A format can drop a mark along with old reasoning. Its image then counts as the prompt's start.
    return [(places.get(number, 0), number) for number in range(images)]
