"""What a caller asks of a generation, and what comes back, whatever the wire format."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tokentell.conversation import Json

Effort = Literal["low", "medium", "high", "max"]
StopReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(frozen=True)
class Thinking:
    mode: Literal["off", "on", "adaptive"]
    effort: Effort | None = None

    @property
    def is_on(self) -> bool:
        return self.mode != "off"

    def effort_as(self, option: str, **values: object) -> Json:
        """The option with the value given for this effort, or nothing when no effort was asked for."""
        return {option: values[self.effort]} if self.is_on and self.effort else {}


@dataclass(frozen=True)
class Wishes:
    """What is passed on is in the engine's spelling, that of Chat Completions."""

    stream: bool = False
    max_tokens: int | None = None
    thinking: Thinking | None = None
    tool_choice: str | Json | None = None  # None is "auto"
    response_format: Json | None = None
    sampling: Json = field(default_factory=dict)
    compare_with: str = ""  # the id of an earlier reply, to learn why the cache missed


class Cause(NamedTuple):
    """Why a prompt parts from an earlier one. An API that has no word for it has None."""

    name: str
    anthropic: str | None
    openai: str | None
    detail: str


class Diagnosis(NamedTuple):
    status: Literal["compared", "not found", "unavailable"]
    cause: Cause | None = None
    tokens_lost: int = 0


@dataclass(eq=False)
class Block:
    """One stretch of a reply: text, reasoning, or a call and its arguments."""

    kind: Literal["text", "reasoning", "call"]
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    is_cut: bool = False  # a call whose arguments the output cap cut short

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Usage(NamedTuple):
    input: int
    cached: int  # of the input
    output: int
    reasoning: int  # of the output


class Opened(NamedTuple):
    block: Block


class Delta(NamedTuple):
    block: Block
    text: str


class Closed(NamedTuple):
    block: Block


class Ended(NamedTuple):
    reason: StopReason
    stop_sequence: str | None
    usage: Usage


# Blocks never overlap: each is opened, filled and closed before the next.
Event = Opened | Delta | Closed | Ended
