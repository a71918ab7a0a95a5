"""What is kept of a request to explain a later miss: hashes, salted with a secret of the caller's key."""

import hashlib
from itertools import groupby
from typing import NamedTuple

import msgspec

from tokentell.caching.blocks import switches
from tokentell.conversation import Conversation, Image, ToolCall
from tokentell.counting.layout import Content, Kind, Stretch, outer_space
from tokentell.counting.tokens import Counted, joined
from tokentell.exchange import Wishes
from tokentell.models.served import ServedModel


class Trace(NamedTuple):
    """One stretch of the prompt, or several texts in a row of one message."""

    kind: Kind
    number: int
    position: int  # among the stretches
    framing: bytes  # what leads up to it
    written: bytes
    given: bytes  # the same, unless the template changed it
    edges: bytes  # what the request gave that shows in the framing: a role, names, ids, outer white space


class Fingerprint(NamedTuple):
    model: str
    options: bytes
    tool_choice: bytes
    tokens: int
    blocks: list[bytes]
    traces: list[Trace]
    unwritten_reasoning: list[int]  # the messages whose reasoning the template left out


def fingerprint(
    model: ServedModel,
    counted: Counted,
    wishes: Wishes,
    blocks: list[bytes],
    stretches: list[Stretch],
    salt: str,
) -> Fingerprint:
    def digest(data: bytes) -> bytes:
        hasher = salted.copy()
        hasher.update(data)
        return hasher.digest()[:6]  # a chance collision would only misname a cause

    def trace(run: list[tuple[int, Stretch]]) -> Trace:
        (position, first), (_, last) = run[0], run[-1]
        kind, number, source = first.content
        text = joined(first.own) + "".join(stretch.before + joined(stretch.own) for _, stretch in run[1:])
        given = written = digest(
            source.data or source.link.encode() if isinstance(source, Image) else text.encode()
        )
        if isinstance(source, str) and source and first is last and source.strip() != text:
            given = digest(source.strip().encode())
        edges = digest(msgspec.json.encode(_edges(conversation, first.content, last.content)))
        return Trace(kind, number, position, digest(first.before.encode()), written, given, edges)

    salted, conversation = hashlib.sha256(salt.encode()), counted.conversation
    options, choice = (
        digest(msgspec.json.encode(s, order="sorted")) for s in switches(model, conversation, wishes)
    )
    traces = [trace(list(run)) for _, run in groupby(enumerate(stretches), _run_of)]
    written = {stretch.content.number for stretch in stretches if stretch.content.kind == "reasoning"}
    unwritten = [
        n for n, message in enumerate(conversation.messages) if message.reasoning and n not in written
    ]
    return Fingerprint(model.id, options, choice, counted.tokens, blocks, traces, unwritten)


def _run_of(numbered: tuple[int, Stretch]) -> object:
    """A text in parts is the same prompt as the whole text, in a format that writes nothing between them."""
    position, stretch = numbered
    return stretch.content[:2] if stretch.content.kind == "text" else position


def _edges(conversation: Conversation, first: Content, last: Content) -> object:
    if first.kind in ("tool", "end"):
        return None
    message, own = conversation.messages[first.number], None
    if isinstance(first.given, ToolCall):
        own = first.given.id, first.given.name
    elif isinstance(first.given, str) and isinstance(last.given, str):
        own = outer_space(first.given)[0], outer_space(last.given)[1]
    return message.role, message.name, message.call_id, own
