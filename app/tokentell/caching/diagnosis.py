"""Why a request cannot reuse all of an earlier one, told from their fingerprints alone."""

from typing import NamedTuple

from tokentell.caching.fingerprint import Fingerprint, Trace
from tokentell.counting.marks import common_start
from tokentell.exchange import Cause

_MESSAGES, _INPUT, _TOOLS = "messages_changed", "input_changed", "tools_changed"
_HEADINGS, _HISTORY = ("system", "tool"), ("text", "reasoning", "call", "image")
_Content = tuple[str, bytes, bytes]

MODEL = Cause("model_changed", "model_changed", "model_changed", "It is for another model.")
OPTIONS = Cause("reasoning_effort_changed", None, "reasoning_effort_changed", "The thinking options changed.")
TOOL_CHOICE = Cause("tool_choice_changed", None, _TOOLS, "`tool_choice` changed.")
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
    is_in_previous: bool  # the later request has nothing there to point at
    position: int  # among that request's stretches


class Miss(NamedTuple):
    cause: Cause
    place: Place | None
    tokens_lost: int


def diagnose(before: Fingerprint, after: Fingerprint, block_tokens: int) -> Miss | None:
    """None if the later prompt is the earlier one, or goes on from it."""
    could_match = min(before.tokens, after.tokens) // block_tokens
    lost = (could_match - common_start(before.blocks, after.blocks)) * block_tokens
    for name, cause in ("model", MODEL), ("options", OPTIONS), ("tool_choice", TOOL_CHOICE):
        if getattr(before, name) != getattr(after, name):
            return Miss(cause, None, lost)
    if found := _first_change(before, after):
        return Miss(*found, lost)
    if lost:  # a block ended within the markup that opened the reply
        return Miss(FRAMING, None, lost)
    return None if before.blocks else Miss(SHORT, None, 0)


def _first_change(before: Fingerprint, after: Fingerprint) -> tuple[Cause, Place] | None:
    olds, news = before.traces, after.traces
    index = common_start(*([(t.framing, t.written) for t in traces] for traces in (olds, news)))
    if index == len(olds) == len(news):
        return None
    index = min(index, len(olds) - 1, len(news) - 1)
    if (
        index
        and olds[index].framing != news[index].framing
        and olds[index - 1].edges != news[index - 1].edges
    ):
        index -= 1  # the white space at the end of the stretch before
    old, new = olds[index], news[index]
    # Where a list of tools has ended on one side only, that list is what changed first.
    kinds = sorted((old.kind, new.kind), key=lambda kind: kind != olds[index - 1].kind)
    for kind in (*kinds, *(_HEADINGS if _content(old) == _content(new) else ())):
        if kind in _HEADINGS and _contents(olds, kind) != _contents(news, kind):
            return _heading_change(olds, news, kind)
    if old.kind == "end" and new.number >= old.number:
        return None
    if old.kind == "reasoning" and old.number in after.unwritten_reasoning:
        return REASONING, _in_previous(old)
    return _history_change(olds, news, index)


def _heading_change(olds: list[Trace], news: list[Trace], kind: str) -> tuple[Cause, Place]:
    was, now = _contents(olds, kind), _contents(news, kind)
    nth = common_start(was, now)
    is_gone = _was_removed(was[nth:], now[nth:])
    trace = [trace for trace in (olds if is_gone else news) if trace.kind == kind][nth]
    cause = SYSTEM if kind == "system" else REORDERED if sorted(was) == sorted(now) else TOOLS
    return cause, Place(is_gone, trace.position)


def _history_change(olds: list[Trace], news: list[Trace], index: int) -> tuple[Cause, Place]:
    old, new = olds[index], news[index]
    if _content(old) == _content(new) and old.written != new.written:  # a <think> block in a text
        return REASONING, _in_previous(old)
    only_grew = _starts(_contents(olds, *_HISTORY), _contents(news, *_HISTORY))
    if old.kind != "end" and (only_grew or _content(old) == _content(new)):
        return FRAMING, _in_previous(old) if new.kind == "end" else _in_request(new)
    was, now = _contents(olds[index:], *_HISTORY), _contents(news[index:], *_HISTORY)
    is_gone = _was_removed(was, now) and not (was[1:] and _starts(was[1:], now[1:]))
    moved_up = is_gone and now and next(t for t in olds[index:] if _content(t) == now[0]).number > new.number
    if moved_up or news[-1].number < olds[-1].number:
        return TRIMMED, _in_previous(old)
    if "image" in (old.kind, new.kind):
        return IMAGE, _in_request(new) if new.kind == "image" else _in_previous(old)
    return EDITED, _in_previous(old) if is_gone else _in_request(new)


def _was_removed(was: list[_Content], now: list[_Content]) -> bool:
    """Of the first that was there."""
    return not now or (bool(was) and was[0] not in now and now[0] in was)


def _starts(start: list[_Content], whole: list[_Content]) -> bool:
    return start == whole[: len(start)]


def _in_previous(trace: Trace) -> Place:
    return Place(True, trace.position)


def _in_request(trace: Trace) -> Place:
    return Place(False, trace.position)


def _content(trace: Trace) -> _Content:
    return trace.kind, trace.given, trace.edges


def _contents(traces: list[Trace], *kinds: str) -> list[_Content]:
    return [_content(trace) for trace in traces if trace.kind in kinds]
