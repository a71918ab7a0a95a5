"""A request's conversation, seen as a settled start and its last turns.

A turn is an assistant message and what follows it up to the next. Where a format gives its
`turn_start`, the last turns' tokens do not depend on what came before. What came before depends on
them only through their outlook: whether they hold a user message, and an assistant message with no
calls, at which formats drop earlier reasoning. So, for one outlook, a start adds a fixed number to
the count of any last turns after a stub.
"""

import hashlib
from typing import NamedTuple

from tokentell.conversation import Conversation, Message, Tool
from tokentell.counting.tokens import joined
from tokentell.formats.split_body import SplitBody
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt

_STUB_MESSAGES, _STUB_TOOLS = (Message("user"),), (Tool("f"),)


class Tail(NamedTuple):
    conversation: Conversation  # a stub, then the last turns
    outlook: frozenset[str]


class History:
    def __init__(self, model: ServedModel, body: SplitBody, heading: bytes) -> None:
        """`heading` tells apart all else that the count depends on, and whose request it is."""
        self.model, self._body = model, body
        # Each key covers a turn's first item too: what that is decides whether a turn starts there.
        hasher = hashlib.sha256(heading + body.tools)
        self.keys: list[bytes] = []
        for item in body.items:
            hasher.update(item)
            self.keys.append(hasher.digest())

    def tail(self, start: int, has_tools: bool) -> Tail | None:
        """None unless a turn starts there, and these items read alike with and without the others."""
        draft = self._body.items_from(start).draft
        if draft is None or draft.depends_on_earlier_items:
            return None
        messages = draft.conversation().messages
        if messages[0].role != "assistant" or self._body.index_of(messages[0]) != 0:
            return None
        outlook: set[str] = set()
        call_ids: set[str] = set()
        for message in messages:
            if message.role == "assistant":
                call_ids = {call.id for call in message.calls}
                outlook |= set() if message.calls else {"answer"}
            elif message.role != "tool":
                outlook.add(message.role)  # a later system message may be written as a user's
            elif message.call_id not in call_ids:
                return None
        conversation = Conversation(_STUB_MESSAGES + messages, _STUB_TOOLS if has_tools else (), draft.size)
        return Tail(conversation, frozenset(outlook))

    def text(self, prompt: Prompt, *, stub: bool) -> str:
        """A prompt's text, less the stub if it has one."""
        text = joined(prompt)
        return text[text.index(self.model.renderer.quirks.turn_start) :] if stub else text

    def last_settled_turn(self, read: Conversation, offset: int) -> int | None:
        """Where the latest turn starts that the next request is likely to repeat byte for byte.

        `read` is the conversation that the items from `offset` on gave.
        """
        for message in reversed(read.messages[1:]):
            if message.role == "assistant":
                start = offset + self._body.index_of(message)
                # Clients move their cache hints to the newest messages on every turn.
                if not any(
                    b'"cache_control"' in bytes(item) for item in self._body.items[start - 1 : start + 1]
                ):
                    return start
        return None
