"""What is kept of a request to explain a later miss: hashes, salted with a secret of the caller's key."""

import hashlib
from typing import NamedTuple

import msgspec

from tokentell.caching.blocks import switches
from tokentell.conversation import Conversation, Image, ToolCall
from tokentell.counting.layout import Content, Kind, Stretch, outer_space
from tokentell.counting.tokens import Counted, joined
from tokentell.exchange import Wishes
from tokentell.models.served import ServedModel


class Trace(NamedTuple):
    """One stretch of the prompt."""

    kind: Kind
    number: int
    framing: bytes  # what leads up to it
    text: bytes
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

    def trace(stretch: Stretch) -> Trace:
        content, given = stretch.content, stretch.content.given
        text = given.data or given.link.encode() if isinstance(given, Image) else joined(stretch.own).encode()
        edges = msgspec.json.encode(_edges(conversation, content))
        return Trace(
            content.kind, content.number, digest(stretch.before.encode()), digest(text), digest(edges)
        )

    salted, conversation = hashlib.sha256(salt.encode()), counted.conversation
    options, choice = (
        digest(msgspec.json.encode(s, order="sorted")) for s in switches(model, conversation, wishes)
    )
    written = {stretch.content.number for stretch in stretches if stretch.content.kind == "reasoning"}
    unwritten = [
        n for n, message in enumerate(conversation.messages) if message.reasoning and n not in written
    ]
    return Fingerprint(
        model.id, options, choice, counted.tokens, blocks, list(map(trace, stretches)), unwritten
    )


def _edges(conversation: Conversation, content: Content) -> object:
    if content.kind in ("tool", "end"):
        return None
    message, given = conversation.messages[content.number], content.given
    own = (
        (given.id, given.name)
        if isinstance(given, ToolCall)
        else isinstance(given, str) and outer_space(given)
    )
    return message.role, message.name, message.call_id, own
