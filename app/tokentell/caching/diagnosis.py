"""Why a request cannot reuse all of an earlier one, told from their fingerprints alone.

First comes where the two prompts part, and then what the request changed there. Say that the framing
before the third user message differs. If the assistant's turn in that framing was given otherwise, the
history was edited. If it was given alike and has reasoning, the template has dropped that. A change that
leaves the prompts equal is never looked at.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tokentell.caching.blocks import common_start
from tokentell.caching.fingerprint import Fingerprint, MessageHashes
from tokentell.events import Cause

_MESSAGES, _INPUT, _TOOLS = "messages_changed", "input_changed", "tools_changed"

MODEL = Cause("model_changed", "model_changed", "model_changed", "It is for another model.")
OPTIONS = Cause("reasoning_effort_changed", None, "reasoning_effort_changed", "The thinking options changed.")
TOOL_CHOICE = Cause("tool_choice_changed", None, _TOOLS, "`tool_choice` changed.")
RESPONSE_FORMAT = Cause(
    "response_format_changed", None, "text_format_changed", "The response format changed."
)
SYSTEM = Cause("system_changed", "system_changed", _INPUT, "The system text changed.")
TOOLS = Cause(_TOOLS, _TOOLS, _TOOLS, "A tool was added, removed or changed.")
REORDERED = Cause(_TOOLS, _TOOLS, _TOOLS, "The tools were reordered.")
EDITED = Cause(_MESSAGES, _MESSAGES, _INPUT, "The history was edited.")
TRIMMED = Cause(_MESSAGES, _MESSAGES, "context_compacted", "The history was trimmed or compacted.")
IMAGE = Cause("image_changed", _MESSAGES, _INPUT, "An image was added, removed or changed.")
REASONING = Cause("reasoning_dropped", _MESSAGES, _INPUT, "The model's template dropped earlier reasoning.")
FRAMING = Cause(
    "framing_changed", _MESSAGES, _INPUT, "The model's template frames the same content differently."
)
SHORT = Cause("shorter_than_one_block", None, None, "The earlier prompt was shorter than one cache block.")


class Place(NamedTuple):
    """A part of one of the two requests."""

    is_in_previous: bool  # the later request has nothing there to point at
    kind: Literal["tool", "message"]
    number: int
    image: int | None = None  # among the message's


class Miss(NamedTuple):
    cause: Cause
    place: Place | None
    tokens_lost: int


_Finding = tuple[Cause, Place | None]


def diagnose(before: Fingerprint, after: Fingerprint, block_tokens: int) -> Miss | None:
    """The first cause in the prompt, or None if the later prompt is the earlier one or goes on from it."""
    could_match = min(before.tokens, after.tokens) // block_tokens
    matched = common_start(before.blocks, after.blocks)
    lost = (could_match - matched) * block_tokens
    if before.model != after.model:
        return Miss(MODEL, None, lost)
    has_parted = matched < len(before.blocks) or after.tokens < before.tokens
    if found := _first_change(before, after, has_parted=has_parted):
        return Miss(*found, lost)
    return None if before.blocks else Miss(SHORT, None, 0)


def _first_change(before: Fingerprint, after: Fingerprint, *, has_parted: bool) -> _Finding | None:
    """`has_parted` is true where the tokens prove that the later prompt does not go on from the earlier."""
    olds, news = before.messages, after.messages
    parted = common_start(*([(m.role, m.framing, m.written, m.images) for m in own] for own in (olds, news)))
    if parted == len(olds):
        return (FRAMING, None) if has_parted else None
    old, new = olds[parted], news[parted]
    # The messages that lie in the framing where the prompts part.
    gap = range(next((n + 1 for n in reversed(range(parted)) if olds[n].written), 0), parted)
    is_reframed = old.framing != new.framing
    for number in gap if is_reframed else ():
        if _given(olds[number]) != _given(news[number]):
            return _message_change(olds, news, number)
    if old.role == "end" != new.role and not has_parted:
        return _change_in_last_turn(before, after)
    if is_reframed and (found := _setting_change(before, after)):
        return found
    if old.role != "end" and _given(old) != _given(new):
        return _message_change(olds, news, parted)
    for number in gap:
        if olds[number].has_reasoning:
            return REASONING, Place(True, "message", number)
    for number in reversed(range(gap.start)):  # such as the white space at the end of the text before
        if olds[number].content != news[number].content:
            return _message_change(olds, news, number)
    return FRAMING, None if "end" in (old.role, new.role) else Place(False, "message", parted)


def _change_in_last_turn(before: Fingerprint, after: Fingerprint) -> _Finding | None:
    """For a conversation that grew and lost no block. No hash covers its old end, so go by what was given."""
    olds, news = before.messages[:-1], after.messages
    turn = max((n for n, message in enumerate(olds) if message.role == "assistant"), default=0)
    for number in range(turn, len(olds)):
        if olds[number].content != news[number].content:
            return _message_change(before.messages, news, number)
    return None if turn else _tools_change(before, after)


def _setting_change(before: Fingerprint, after: Fingerprint) -> _Finding | None:
    """What changed beside the messages."""
    if before.template_options != after.template_options:
        return OPTIONS, None
    if found := _tools_change(before, after):
        return found
    if before.tool_choice != after.tool_choice:
        return TOOL_CHOICE, None
    return (RESPONSE_FORMAT, None) if before.response_format != after.response_format else None


def _tools_change(before: Fingerprint, after: Fingerprint) -> _Finding | None:
    if (was := before.tools) == (now := after.tools):
        return None
    number = common_start(was, now)
    cause = REORDERED if sorted(was) == sorted(now) else TOOLS
    return cause, Place(_was_removed(was[number:], now[number:]), "tool", number)


def _message_change(olds: list[MessageHashes], news: list[MessageHashes], number: int) -> _Finding:
    old, new = olds[number], news[number]
    if number == 0 and "system" in (old.role, new.role):
        return SYSTEM, Place(new.role != "system", "message", 0)
    was, now = ([_given(message) for message in own[number:-1]] for own in (olds, news))
    is_replaced = was[1:] and was[1:] == now[1 : len(was)]  # though perhaps by a copy of a later message
    if len(news) < len(olds) or (_was_removed(was, now) and not is_replaced):
        return TRIMMED, Place(True, "message", number)
    if old.content == new.content and old.images != new.images:
        image = common_start(old.images, new.images)
        return IMAGE, Place(image == len(new.images), "message", number, image)
    is_stripped = old.content == new.content and not new.reasoning
    return EDITED, Place(is_stripped, "message", number)


def _was_removed(was: Sequence[object], now: Sequence[object]) -> bool:
    """Whether the first of `was` is gone, and a later one has moved up to its place."""
    return not now or (bool(was) and was[0] not in now and now[0] in was)


def _given(message: MessageHashes) -> object:
    return message.content, message.reasoning, message.images
