"""What a prompt holds of a conversation, in the prompt's own order. It asks nothing of the family.

A text is put between two marks, inside its outer white space so that a template trims it as before. A
tool is put between two blank tools whose names are marks, and a call's arguments between two blank
arguments. Two blanks in a row show what a blank itself takes.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tokentell.conversation import Conversation, Image, Message, Tool, ToolCall
from tokentell.counting.marks import common_start, mark, split_at_marks, with_marks_for_images
from tokentell.counting.tokens import joined, render
from tokentell.limits import LAID_OUT
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Segment

Kind = Literal["system", "tool", "text", "reasoning", "call", "image", "blank", "end"]


class Content(NamedTuple):
    kind: Kind
    number: int  # of its tool or message
    given: str | ToolCall | Image = ""


class Stretch(NamedTuple):
    content: Content
    before: str  # the framing that leads up to it
    own: Prompt
    blank: Prompt = ()  # as much of `own` as this is not in the real prompt


def layout(model: ServedModel, conversation: Conversation) -> list[Stretch]:
    """The last is of the kind "end". What the template leaves out has no stretch."""
    LAID_OUT.check(
        len(conversation.tools) + sum(len(m.parts) + len(m.calls) + 1 for m in conversation.messages)
    )
    marker = _Marker()
    numbers, between = split_at_marks(render(model, marker.conversation(conversation)))
    stretches: list[Stretch] = []
    framing: list[Segment] = []
    blank: Prompt = ()
    for opening, closing, own in zip([-9, *numbers], [*numbers, -9], between, strict=True):
        content = marker.closed_by.get(closing)
        if content and opening != closing - 1:  # the template cut a text's start, such as a <think> block
            lost, own = _split_off_ending(own, content.given)
            framing += lost
        if content is None:
            framing += own
        elif content.kind == "blank":
            blank = own
        else:
            stretches.append(
                Stretch(content, joined(framing), own, blank if content.kind in ("tool", "call") else ())
            )
            framing = []
    return [*stretches, Stretch(Content("end", len(conversation.messages)), joined(framing), ())]


def outer_space(text: str) -> tuple[str, str]:
    rest = text.lstrip()
    return text[: len(text) - len(rest)], rest[len(rest.rstrip()) :]


def _split_off_ending(segments: list[Segment], given: object) -> tuple[list[Segment], list[Segment]]:
    if not (segments and isinstance(given, str)):
        return segments, []
    text, special = segments[-1]
    cut = len(text) - common_start(text[: -len(given) - 1 : -1], given.rstrip()[::-1])
    return [*segments[:-1], Segment(text[:cut], special)], [Segment(text[cut:], special)]


class _Marker:
    """What lies between two marks with consecutive numbers is `closed_by` the second."""

    def __init__(self) -> None:
        self.closed_by: dict[int, Content] = {}
        self._last = 0

    def conversation(self, conversation: Conversation) -> Conversation:
        messages = tuple(
            self._message(number, message) for number, message in enumerate(conversation.messages)
        )
        return Conversation(messages, tuple(self._tools(conversation.tools)) if conversation.tools else ())

    def _next(self, closes: Content | None = None) -> str:
        self._last += 1
        if closes:
            self.closed_by[self._last] = closes
        return mark(self._last)

    def _message(self, number: int, message: Message) -> Message:
        kind: Kind = "system" if number == 0 and message.role == "system" else "text"
        parts = tuple([self._text(kind, number, p) if isinstance(p, str) else p for p in message.parts])
        reasoning = message.reasoning and self._text("reasoning", number, message.reasoning)
        calls = tuple([self._call(number, call) for call in message.calls])
        marked = Message(message.role, parts, message.name, reasoning, calls, message.call_id, message.path)
        pairs = (self._next() + self._next(Content("image", number, image)) for image in message.images)
        return with_marks_for_images(marked, pairs)

    def _text(self, kind: Kind, number: int, text: str) -> str:
        leading, trailing = outer_space(text)
        return f"{leading}{self._next()}{text.strip()}{self._next(Content(kind, number, text))}{trailing}"

    def _call(self, number: int, call: ToolCall) -> ToolCall:
        """The first characters keep the blanks outermost where a template sorts the keys."""
        first = {f"!{self._next()}": "", f"!{self._next(Content('blank', number))}": ""}
        last = {f"~{self._next(Content('call', number, call))}": ""}
        return ToolCall(call.id, call.name, first | call.arguments | last)

    def _tools(self, tools: tuple[Tool, ...]) -> Iterator[Tool]:
        def blank(closes: Content | None) -> Tool:
            return Tool(self._next(closes), "None", {"type": "object", "properties": {}})

        yield from (blank(None), blank(Content("blank", 0)))
        for number, tool in enumerate(tools):
            yield from (tool, blank(Content("tool", number)))
