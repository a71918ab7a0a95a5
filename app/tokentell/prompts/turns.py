"""Cutting a prompt between turns, in a format that gives its `turn_start`.

A turn is an assistant message and what follows it up to the next. Such a format lays a turn out with no
regard to earlier ones, so the last turns can be rendered alone, after a stub that is then cut off:

    whole        <sys>Rules<u>Hi | <a>Yes<u>Why? | <a>So<u>Oh | <a>
    last turn                              <u>   | <a>So<u>Oh | <a>

Earlier turns can depend on later ones, but only on what `Quirks.looks_ahead_for` names. That is where
formats drop old reasoning.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tokentell.conversation import Conversation, Message, Tool
from tokentell.errors import Uncountable
from tokentell.plugin import Quirks
from tokentell.prompts.render import Rendered

Lookahead = frozenset[str]

_STUB_MESSAGES, _STUB_TOOLS = (Message("user"),), (Tool("f", "", {}),)


class Cut(NamedTuple):
    """A place in a rendered prompt where a turn or the reply begins."""

    message: int  # how many of its messages lie before it
    offset: int


def after_stub(turns: Sequence[Message], has_tools: bool) -> Conversation:
    return Conversation((*_STUB_MESSAGES, *turns), _STUB_TOOLS if has_tools else ())


def end_of_stub(rendered: Rendered) -> Cut:
    assert rendered.model.turn_boundary
    return Cut(len(_STUB_MESSAGES), rendered.model.turn_boundary.first_in(rendered.text))


def stands_alone(turns: Sequence[Message]) -> bool:
    """Whether these messages are whole turns, in which each result answers a call of its own turn."""
    call_ids: set[str] = set()
    for message in turns:
        if message.role == "assistant":
            call_ids = {call.id for call in message.calls}
        elif message.role == "tool" and message.call_id not in call_ids:
            return False
    return not turns or turns[0].role == "assistant"


def lookahead(turns: Sequence[Message], quirks: Quirks) -> Lookahead:
    """What the format finds in these adapted turns when it looks ahead from earlier ones."""
    found = {"answer" if m.role == "assistant" and not m.calls else m.role for m in turns}
    return frozenset(found.intersection(quirks.looks_ahead_for))


def cuts_before(rendered: Rendered, chosen: Sequence[int]) -> list[Cut]:
    """The cuts before these assistant messages, or before the reply, less any that is in doubt.

    `chosen` runs from the last message to the first, and the cuts from the first to the last.
    """
    boundary, text, conversation = rendered.model.turn_boundary, rendered.text, rendered.conversation
    assert boundary
    reply = len(conversation.messages)
    openings = [n for n, message in enumerate(conversation.messages) if message.role == "assistant"]
    offsets = {reply: boundary.last_in(text)}
    # Otherwise a text spells the markup, or a turn has it more than once.
    if min(chosen, default=reply) < reply and text.count(boundary.markup) == len(openings) + 1:
        for later, number in pairwise([reply, *reversed(openings[openings.index(min(chosen)) :])]):
            offsets[number] = boundary.last_in(text, 0, offsets[later])
    has_ending = conversation.tool_choice or conversation.response_format  # it may stand before the reply
    cuts = (
        Cut(number, offsets[number]) if number in offsets else _cut_by_rendering(rendered, number)
        for number in reversed(chosen)
        if not (number == reply and has_ending)
    )
    return list(filter(None, cuts))


def _cut_by_rendering(rendered: Rendered, message: int) -> Cut | None:
    turns = rendered.conversation.messages[message:]
    try:
        alone = Rendered(rendered.model, after_stub(turns, bool(rendered.given.tools)), rendered.options)
    except Uncountable:  # they lean on an earlier turn
        return None
    ending = alone.text[end_of_stub(alone).offset :]
    is_certain = stands_alone(turns) and rendered.text.endswith(ending)
    return Cut(message, len(rendered.text) - len(ending)) if is_certain else None
