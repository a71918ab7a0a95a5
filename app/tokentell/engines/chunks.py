"""What an engine streams, as far as it is read here. Anything else in a chunk is passed over."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from tokentell.errors import MalformedJson
from tokentell.formats.json_text import parse_json

Tokens = Annotated[int, msgspec.Meta(le=10**9)]


class Function(Struct):
    name: str | None = None
    arguments: str | None = None


class CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class MessageDelta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallDelta] | None = None


class Choice(Struct):
    delta: MessageDelta | None = None
    finish_reason: str | None = None
    stop_reason: Any = None  # vLLM's word for the stop sequence
    matched_stop: Any = None  # SGLang's


class Details(Struct):
    """The breakdown of a usage's prompt tokens or completion tokens."""

    cached_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None


class EngineUsage(Struct):
    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    reasoning_tokens: Tokens | None = None  # where SGLang puts it

    @property
    def cached(self) -> int | None:
        return (self.prompt_tokens_details or Details()).cached_tokens

    @property
    def reasoning(self) -> int | None:
        return (self.completion_tokens_details or Details()).reasoning_tokens or self.reasoning_tokens


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: EngineUsage | None = None
    error: Any = None
    object: Any = None


_decode = msgspec.json.Decoder(Chunk).decode


def read_chunk(text: str) -> Chunk:
    try:
        return _decode(text)
    except msgspec.DecodeError:
        with suppress(MalformedJson):  # half an emoji is no reason to lose a reply
            return msgspec.convert(parse_json(text.encode()), Chunk)
        raise
