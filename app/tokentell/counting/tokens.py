"""What a text and a conversation count."""

from collections.abc import Sequence
from itertools import repeat
from math import ceil
from typing import NamedTuple

from tokentell.conversation import Conversation, Image
from tokentell.limits import PROMPT, Tally, utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Options, Prompt, Run, Segment

PATCH_PIXELS = 28
LINKED_IMAGE_TOKENS = 1024


class Counted(NamedTuple):
    conversation: Conversation
    prompt: Prompt
    runs: Sequence[Run]
    tokens: int
    size: Tally


def count_text(model: ServedModel, text: str) -> int:
    return model.tokenizer.count(text_prompt(model, text))


def text_prompt(model: ServedModel, text: str) -> Prompt:
    return [Segment(text, model.tokenizer.special_in_text)]


def count_texts(model: ServedModel, texts: Sequence[str]) -> list[int]:
    tokenizer = model.tokenizer
    return tokenizer.count_each(list(map(Segment._make, zip(texts, repeat(tokenizer.special_in_text)))))


def count_conversation(
    model: ServedModel, conversation: Conversation, options: Options | None = None
) -> Counted:
    tokenizer, prompt = model.tokenizer, render(model, conversation, options)
    size = Tally(conversation.size)
    size.add(PROMPT, utf8_length(joined(prompt)))
    runs = tokenizer.runs(tokenizer.cut(prompt))
    tokens = sum(map(len, runs)) + sum(map(image_tokens, conversation.images))
    return Counted(conversation, prompt, runs, tokens, size)


def render(model: ServedModel, conversation: Conversation, options: Options | None = None) -> Prompt:
    return model.renderer.render(model.renderer.adapt(conversation), options or model.settings.options)


def joined(prompt: Prompt) -> str:
    return "".join([segment.text for segment in prompt])


def image_tokens(image: Image) -> int:
    if image.size is None:
        return LINKED_IMAGE_TOKENS
    width, height = image.size
    return ceil(width / PATCH_PIXELS) * ceil(height / PATCH_PIXELS)
