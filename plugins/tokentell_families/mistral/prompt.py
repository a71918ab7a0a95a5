"""Mistral's prompts, laid out by mistral-common.

The library goes straight from messages to token ids. Here it is handed a stand-in for its vocabulary, which
notes each text in place of encoding it. That gives the prompt's segments exactly as the library cuts them.
"""

import copy
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.normalize import get_normalizer
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator

from tokentell.plugin import (
    GO_ON,
    Conversation,
    Json,
    Message,
    Options,
    Prompt,
    Quirks,
    Renderer,
    Segment,
    Uncountable,
    chat_message,
)

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class MistralRenderer(Renderer):
    writes_finished = True

    def __init__(self, instruct: Any) -> None:
        vocabulary = instruct.tokenizer
        version, settings = vocabulary.version.version_num, vocabulary.model_settings_builder
        self._instruct, self._normalizer = instruct, get_normalizer(vocabulary.version, settings)
        self._validator = get_validator(vocabulary.version, ValidationMode.test)
        self._training_validator = get_validator(vocabulary.version, ValidationMode.finetuning)
        self._has_reasoning = getattr(instruct, "BEGIN_THINK", None) is not None
        efforts = settings and settings.reasoning_effort
        self._efforts = list(map(str, efforts.values)) if efforts else []
        self.option_names = ("reasoning_effort",) if self._efforts else ()
        self.quirks = Quirks(
            later_system=False,  # it may not follow an answer or a result
            text_beside_calls=version >= 7,
            empty_text_beside_calls=False,
            tools=version >= 2,
            calls=version >= 2,
            results=version >= 3,  # version 2 drops those before the last user message
            stray_results=False,
            any_call_id=False,  # vLLM would keep only an id's last nine characters
            reply_needs="user",
            writes_response_format=("vllm",) if settings and settings.json_schema else (),
            writes_prefill=True,
        )

    def adapt(self, conversation: Conversation) -> Conversation:
        """Also drop reasoning where the format has no place for it, since the library would refuse it."""
        adapted = super().adapt(conversation)
        messages = adapted.messages
        if adapted.tools and all(message.role != "user" for message in messages):  # they are written with one
            has_system = messages[0].role == "system"
            messages = (*messages[:has_system], GO_ON, *messages[has_system:])
        if not self._has_reasoning:
            messages = tuple(
                replace(message, reasoning="") if message.reasoning else message for message in messages
            )
        if not self.quirks.text_beside_calls:
            messages = tuple(map(_with_whole_characters, _with_calls_apart(messages)))
        return replace(adapted, messages=messages)

    def engine_fields(self, options: Options) -> Json:
        """vLLM refuses `chat_template_kwargs` for these models, even empty ones."""
        if not (self._efforts and (asked := options.get("reasoning_effort"))):
            return {}
        if asked not in _EFFORTS:
            raise Uncountable(f"reasoning_effort: must be one of {', '.join(self._efforts)}")
        enough = [effort for effort in _EFFORTS[_EFFORTS.index(asked) :] if effort in self._efforts]
        return {"reasoning_effort": enough[0] if enough else max(self._efforts, key=_EFFORTS.index)}

    def render(self, conversation: Conversation, options: Options) -> Prompt:
        instruct = copy.copy(self._instruct)
        instruct.tokenizer = notes = _Notes(self._instruct.tokenizer)
        fields = self.engine_fields(options)
        if conversation.response_format:
            fields["response_format"] = conversation.response_format
        messages = [
            chat_message(_without_images(m), self.quirks, for_engine=True) for m in conversation.messages
        ]
        tools = [tool.definition for tool in conversation.tools] or None
        try:
            request = ChatCompletionRequest.from_openai(messages, tools, conversation.prefill, **fields)
            # Tools are left to the engine, since the library's check of their schemas is slow.
            validator = self._training_validator if conversation.finished else self._validator
            validator.validate_messages(request.messages)
            ids = instruct.encode_instruct(self._normalizer.from_chat_completion_request(request)).tokens
        except (MistralCommonException, ValueError, AssertionError, RecursionError) as error:
            raise Uncountable(f"mistral-common refuses the conversation: {error}") from None
        return list(map(notes.segment, ids))


class _Notes:
    """Stands in for a vocabulary. It "encodes" the first text as -1, the second as -2, and so on."""

    def __init__(self, vocabulary: Any) -> None:
        self._vocabulary = vocabulary
        self._texts: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._vocabulary, name)

    def encode(self, text: str, bos: bool, eos: bool) -> list[int]:
        assert not (bos or eos)
        self._texts.append(text)
        return [-len(self._texts)]

    def decode(self, *_: Any, **__: Any) -> str:
        return ""

    def segment(self, token: int) -> Segment:
        if token < 0:
            return Segment(self._texts[-token - 1], special=False)
        return Segment(self._vocabulary.id_to_piece(token))


def _with_calls_apart(messages: tuple[Message, ...]) -> Iterator[Message]:
    """Put a user's word between an assistant's text and its calls, which the library would join again."""
    yield from messages[:1]
    for before, message in pairwise(messages):
        if message.calls and before.role == "assistant":
            yield replace(GO_ON, path=message.path)
        yield message


def _with_whole_characters(message: Message) -> Message:
    """Mend half an emoji in a result's JSON. Before version 7 the library unescapes it, and then fails."""
    if message.role == "tool" and "\\ud" in message.text.lower():
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(message.text), ensure_ascii=False)
            mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return replace(message, parts=(mended, *message.images))
    return message


def _without_images(message: Message) -> Message:
    return replace(message, parts=tuple(message.texts)) if message.images else message
