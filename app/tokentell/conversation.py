"""The one value that every wire format is read into, and that every family lays out."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tokentell.limits import Limit

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
ToolChoice = str | Json | None  # as Chat Completions spells it; None is "auto"

SEPARATORS = {"system": "\n\n", "tool": "\n"}

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a message: either its bytes, with their media type and size, or a link."""

    data: bytes = field(default=b"", repr=False)
    media_type: str = ""
    size: tuple[int, int] | None = None  # width and height
    link: str = ""
    path: str = field(default="", compare=False)  # where the request had it

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.data or self.link.encode()).digest()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


Part = str | Image


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json  # keys sorted at every depth


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...] = ()
    name: str = ""  # the author; for a tool result, the tool that was called
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool result answers
    path: str = field(default="", compare=False)  # where the request had it

    @property
    def texts(self) -> list[str]:
        """The text parts. A system message or a tool result has at most one, even around an image."""
        texts = [part for part in self.parts if isinstance(part, str)]
        return [SEPARATORS[self.role].join(texts)] if len(texts) > 1 and self.role in SEPARATORS else texts

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str | None = None
    parameters: Json | None = None  # keys in the caller's order
    # How the caller spelled it, and so how a call to it goes back.
    kind: Literal["function", "custom", "search"] = field(default="function", compare=False)
    namespace: str = field(default="", compare=False)
    path: str = field(default="", compare=False)

    @property
    def definition(self) -> Json:
        """The Chat Completions spelling, without what the caller left out."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": {k: v for k, v in function.items() if v is not None}}

    def filled_in(self) -> "Tool":
        """Return the tool with an empty description and schema in place of missing ones.

        Engines differ in how they write a missing one.
        """
        parameters = {"type": "object", "properties": {}} if self.parameters is None else self.parameters
        return replace(self, description=self.description or "", parameters=parameters)


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: tuple[Message, ...]  # never empty
    tools: tuple[Tool, ...] = ()
    # These two are given only to a format whose quirks say that it writes them.
    tool_choice: ToolChoice = None
    response_format: Json | None = None
    prefill: bool = False  # the last message is continued, so whatever is written after its text is cut off
    finished: bool = False  # no reply is opened after the last message, as when a model is trained on it
    size: Mapping[Limit, int] = field(default_factory=dict, compare=False, repr=False)  # as it was read
    only_hosted_tools: tuple[str, ...] = field(default=(), compare=False)  # if the model is shown no other

    @property
    def images(self) -> list[Image]:
        return [part for message in self.messages for part in message.parts if type(part) is Image]

    @property
    def ends_with_assistant(self) -> bool:
        return bool(self.messages) and self.messages[-1].role == "assistant"


def newest_message(messages: Sequence[Message]) -> Message | None:
    """The user's message that asks for this reply, which is the only one that the caller can still mend.

    There is none in a tool loop, where clients put a result's files in a user message after it.
    """
    newest = None
    for message in reversed(messages):
        if message.role == "tool":
            return None
        if message.role == "assistant":
            break
        if message.role == "user":
            newest = newest or message
    return newest


def with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: own if type(own) is str else with_sorted_keys(own) for key, own in sorted(value.items())}
    if isinstance(value, list):
        return [with_sorted_keys(item) for item in value]
    return value


def mend_unicode(text: str) -> str:
    """Replace each lone surrogate, such as half of a cut emoji, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
