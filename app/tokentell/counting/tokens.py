"""What a text and a conversation count."""

from collections.abc import Sequence
from math import ceil

from tokentell.conversation import Conversation, Image
from tokentell.errors import InvalidRequest
from tokentell.formats.request import Request
from tokentell.models.served import ServedModel
from tokentell.plugin import Segment

PATCH_PIXELS = 28
LINKED_IMAGE_TOKENS = 1024


def count_request(model: ServedModel, request: Request) -> int:
    if request.text is not None:
        return count_text(model, request.text)
    if request.draft is None:
        raise InvalidRequest("send `text` or `messages`")
    return count_conversation(model, request.draft.conversation())


def count_text(model: ServedModel, text: str) -> int:
    return model.tokenizer.count([Segment(text, model.tokenizer.special_in_text)])


def count_conversation(model: ServedModel, conversation: Conversation) -> int:
    images = (image for message in conversation.messages for image in message.images)
    return model.tokenizer.count(prompt(model, conversation)) + sum(map(_image_tokens, images))


def prompt(model: ServedModel, conversation: Conversation) -> Sequence[Segment]:
    return model.renderer.render(model.renderer.adapt(conversation), model.settings.options)


def _image_tokens(image: Image) -> int:
    if image.size is None:
        return LINKED_IMAGE_TOKENS
    width, height = image.size
    return ceil(width / PATCH_PIXELS) * ceil(height / PATCH_PIXELS)
