"""Which pieces of a prompt are whose, for the breakdown. It asks nothing of the family.

The conversation is rendered again with numbered marks in it:

    real      <u> Hi<a>Yes<a>
    marked    <u> ①Hi②<a>③Yes④<a>

A text is put between two marks, inside its outer white space so that a template trims it as before. A
tool is put between two blank tools whose names are marks, and a call's arguments between two blank
arguments. Two blanks in a row show what a blank itself takes. A template could treat a marked text
otherwise, so a text's span counts only if the real prompt has it too.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tokentell.caching.blocks import common_start
from tokentell.conversation import Conversation, Message, Tool, ToolCall
from tokentell.limits import LAID_OUT
from tokentell.plugin import Prompt, Segment
from tokentell.prompts.marks import mark, split_at_marks
from tokentell.prompts.render import Rendered, joined
from tokentell.prompts.search import TextSearch

Kind = Literal["tool", "text", "reasoning", "call", "blank", "end"]


class Content(NamedTuple):
    """The piece of a conversation that a span is written from."""

    kind: Kind
    number: int  # of its tool or message
    given: str | None = None  # for a text


class Span(NamedTuple):
    """The part of a prompt that one text, call or tool takes."""

    content: Content
    before: str  # the framing that leads up to it
    own: Prompt
    blank: Prompt = ()  # what a blank takes: `own` includes one, and the real prompt does not


def find_spans(real: Rendered) -> list[Span]:
    """Return the spans in the prompt's own order, and last one of the kind "end".

    Content that the template leaves out has no span.
    """
    conversation, search = real.given, TextSearch(real.text)
    LAID_OUT.check(
        len(conversation.tools) + sum(len(m.parts) + len(m.calls) + 1 for m in conversation.messages)
    )
    marker = _Marker()
    numbers, between = split_at_marks(
        Rendered(real.model, marker.conversation(conversation), real.options).segments
    )
    spans: list[Span] = []
    framing: list[Segment] = []
    blank: Prompt = ()
    for opening, closing, own in zip([-9, *numbers], [*numbers, -9], between, strict=True):
        content = marker.closed_by.get(closing)
        if content and opening != closing - 1:  # the template cut a text's start, such as a <think> block
            lost, own = _split_off_ending(own, content.given)
            framing += lost
        if content is None or (content.given and (text := joined(own).strip()) and search.find(text) is None):
            framing += own
        elif content.kind == "blank":
            blank = own
        else:
            spans.append(
                Span(content, joined(framing), own, blank if content.kind in ("tool", "call") else ())
            )
            framing = []
    return [*spans, Span(Content("end", len(conversation.messages)), joined(framing), ())]


def outer_space(text: str) -> tuple[str, str]:
    """A text's leading and trailing white space."""
    rest = text.lstrip()
    return text[: len(text) - len(rest)], rest[len(rest.rstrip()) :]


def _split_off_ending(segments: list[Segment], given: str | None) -> tuple[list[Segment], list[Segment]]:
    """Split the segments into what comes before, and the ending that they share with `given`."""
    if not (segments and given):
        return segments, []
    text, special = segments[-1]
    cut = len(text) - common_start(text[: -len(given) - 1 : -1], given.rstrip()[::-1])
    return [*segments[:-1], Segment(text[:cut], special)], [Segment(text[cut:], special)]


class _Marker:
    """Puts numbered marks into a conversation.

    What lies between two marks with consecutive numbers is `closed_by` the second.
    """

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
        parts = tuple([self._text("text", number, p) if isinstance(p, str) else p for p in message.parts])
        reasoning = message.reasoning and self._text("reasoning", number, message.reasoning)
        calls = tuple([self._call(number, call) for call in message.calls])
        return Message(message.role, parts, message.name, reasoning, calls, message.call_id, message.path)

    def _text(self, kind: Kind, number: int, text: str) -> str:
        leading, trailing = outer_space(text)
        return f"{leading}{self._next()}{text.strip()}{self._next(Content(kind, number, text))}{trailing}"

    def _call(self, number: int, call: ToolCall) -> ToolCall:
        """Put a call's arguments between blank ones.

        The `!` and `~` keep the blanks outermost where a template sorts the keys.
        """
        first = {f"!{self._next()}": "", f"!{self._next(Content('blank', number))}": ""}
        last = {f"~{self._next(Content('call', number))}": ""}
        return ToolCall(call.id, call.name, first | call.arguments | last)

    def _tools(self, tools: tuple[Tool, ...]) -> Iterator[Tool]:
        def blank(closes: Content | None) -> Tool:
            return Tool(self._next(closes), "None", {"type": "object", "properties": {}})

        yield from (blank(None), blank(Content("blank", 0)))
        for number, tool in enumerate(tools):
            yield from (tool, blank(Content("tool", number)))
