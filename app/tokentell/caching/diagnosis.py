"""Why a request cannot reuse all of an earlier one, told from their fingerprints alone."""

from typing import NamedTuple

from tokentell.caching.fingerprint import Fingerprint, Trace
from tokentell.counting.marks import common_start
from tokentell.exchange import Cause

_MESSAGES, _INPUT, _TOOLS = "messages_changed", "input_changed", "tools_changed"
_HISTORY = ("text", "reasoning", "call", "image")

MODEL = Cause("model_changed", "model_changed", "model_changed", "It is for another model.")
OPTIONS = Cause("reasoning_effort_changed", None, "reasoning_effort_changed", "The thinking options changed.")
TOOL_CHOICE = Cause("tool_choice_changed", None, _TOOLS, "`tool_choice` changed.")
SYSTEM = Cause("system_changed", "system_changed", _INPUT, "The system text changed.")
TOOLS = Cause(_TOOLS, _TOOLS, _TOOLS, "A tool was added, removed or changed.")
REORDERED = Cause(_TOOLS, _TOOLS, _TOOLS, "The tools were reordered.")
EDITED = Cause(_MESSAGES, _MESSAGES, _INPUT, "The history was edited.")
TRIMMED = Cause(_MESSAGES, _MESSAGES, "context_compacted", "The history was trimmed.")
IMAGE = Cause("image_changed", _MESSAGES, _INPUT, "An image was added, removed or changed.")
REASONING = Cause("reasoning_dropped", _MESSAGES, _INPUT, "The model's template dropped earlier reasoning.")
FRAMING = Cause(
    "framing_changed", _MESSAGES, _INPUT, "The model's template frames the same content differently."
)
SHORT = Cause("shorter_than_one_block", None, None, "The earlier prompt was shorter than one cache block.")


class Place(NamedTuple):
    is_in_previous: bool  # the later request has nothing there to point at
    position: int  # among that request's traces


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
    index = common_start(*([(t.framing, t.text) for t in traces] for traces in (olds, news)))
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
    was_removed = _content(old) not in map(_content, news[index:]) and _content(new) in map(
        _content, olds[index:]
    )

    changed = [kind for kind in ("system", "tool") if _contents(olds, kind) != _contents(news, kind)]
    is_framing = _content(old) == _content(new)
    for kind in (old.kind, new.kind, *(changed if is_framing else ())):
        if kind in changed:
            return _heading_change(olds, news, kind)
    if old.kind == "end":
        return None
    if old.kind == "reasoning" and old.number in after.unwritten_reasoning:
        return REASONING, Place(True, index)
    earlier = _contents(olds, *_HISTORY)
    if is_framing or earlier == _contents(news, *_HISTORY)[: len(earlier)]:
        return FRAMING, Place(new.kind == "end", index)
    if news[-1].number < olds[-1].number or (was_removed and _loses_message(olds, news, index)):
        return TRIMMED, Place(True, index)
    if "image" in (old.kind, new.kind):
        return IMAGE, Place(new.kind != "image", index)
    return EDITED, Place(was_removed, index)


def _heading_change(olds: list[Trace], news: list[Trace], kind: str) -> tuple[Cause, Place]:
    was, now = _contents(olds, kind), _contents(news, kind)
    nth = common_start(was, now)
    is_gone = nth == len(now) or (nth < len(was) and was[nth] not in now and now[nth] in was)
    index = [i for i, trace in enumerate(olds if is_gone else news) if trace.kind == kind][nth]
    cause = SYSTEM if kind == "system" else REORDERED if sorted(was) == sorted(now) else TOOLS
    return cause, Place(is_gone, index)


def _loses_message(olds: list[Trace], news: list[Trace], index: int) -> bool:
    """Whether what now stands here came from a later message."""
    origin = next(trace for trace in olds[index:] if _content(trace) == _content(news[index]))
    return origin.number > news[index].number


def _content(trace: Trace) -> tuple[str, bytes, bytes]:
    return trace.kind, trace.text, trace.edges


def _contents(traces: list[Trace], *kinds: str) -> list[tuple[str, bytes, bytes]]:
    return [_content(trace) for trace in traces if trace.kind in kinds]
