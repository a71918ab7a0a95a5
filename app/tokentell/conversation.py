"""The one value that every wire format is read into, and that every family lays out."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Image:
    size: tuple[int, int] | None = None  # width and height; a link's are not known


Part = str | Image


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json  # keys sorted at every depth


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...] = ()  # a system message or a tool result has at most one text
    name: str = ""  # the author; for a tool result, the tool that was called
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool result answers
    path: str = field(default="", compare=False)  # where the request had it

    @property
    def texts(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]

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

    @property
    def definition(self) -> Json:
        """The Chat Completions spelling, without what the caller left out."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": {k: v for k, v in function.items() if v is not None}}


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: tuple[Message, ...]  # never empty
    tools: tuple[Tool, ...] = ()


def with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_sorted_keys(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [with_sorted_keys(item) for item in value]
    return value


def mend_unicode(text: str) -> str:
    """Half of a cut emoji reads as U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
