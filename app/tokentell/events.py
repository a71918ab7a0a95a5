"""What comes back from a generation, whatever the wire format: its events, usage and cache diagnosis."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

StopReason = Literal["stop", "length", "tool_calls", "content_filter"]


class Cause(NamedTuple):
    """Why a prompt parts from an earlier one, in our words and each API's. None: that API has no word."""

    name: str
    anthropic: str | None
    openai: str | None
    detail: str


class Diagnosis(NamedTuple):
    """The result of comparing a prompt with the earlier one that its request names."""

    status: Literal["compared", "not found", "unavailable"]
    cause: Cause | None = None
    tokens_lost: int = 0


class Loss(NamedTuple):
    """What a call could have had cached and did not, and why. With no cause it was a full hit."""

    cause: str | None = None
    place: str | None = None  # the path of a part of the request, or of the earlier one
    tokens: int = 0


@dataclass(eq=False)
class Block:
    """One piece of a reply: text, reasoning, or a call and its arguments."""

    kind: Literal["text", "reasoning", "call"]
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    is_cut: bool = False  # a call whose arguments the output cap cut short

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Usage(NamedTuple):
    """A generation's token counts."""

    input: int
    cached: int  # of the input
    output: int
    reasoning: int  # of the output


class Opened(NamedTuple):
    """A block begins."""

    block: Block


class Delta(NamedTuple):
    """More text for the open block."""

    block: Block
    text: str


class Closed(NamedTuple):
    """A block is complete."""

    block: Block


class Ended(NamedTuple):
    """The reply is complete. This is the last event."""

    reason: StopReason
    stop_sequence: str | None
    usage: Usage


# Blocks never overlap: each is opened, filled and closed before the next.
Event = Opened | Delta | Closed | Ended
