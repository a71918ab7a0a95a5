"""Hashing a prompt message by message, so that a later cache miss can be explained without its text.

The texts of users, tools and the system are found in the prompt, and divide it. With the prompt
`<u>Hi<a><think>Hm</think>Yes<u>Why?<a>`:

    message    framing                       written
    user       <u>                           Hi
    assistant  -                             -
    user       <a><think>Hm</think>Yes<u>    Why?
    (the end)  <a>

An assistant's turn is not looked for, since templates rewrite it. It lies in the framing that follows.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tokentell.caching.fingerprint import MessageHashes
from tokentell.conversation import Image, Message
from tokentell.prompts.search import TextSearch

# A date or a time in digits, or seconds since the epoch.
_CLOCK = re.compile(r"\d(?:\d*+(?:[-:/.Th ]\d++)++(?:\s?[AaPp][Mm]\b)?|\d{8,})")
_IN_CLOCKS_AND_IDS = b"0123456789abcdefABCDEFpP-:/. "


class PartHashes(NamedTuple):
    salt: bytes  # a secret of the caller's key, so that nobody else can test a guess against a hash
    messages: tuple[MessageHashes, ...] = ()
    rest: str = ""  # the prompt after the last text that was found
    opening: bytes = b""
    system_outline: bytes = b""

    def extended(self, messages: Sequence[Message], text: str) -> "PartHashes":
        """Add messages, and the text that was rendered for them."""
        search = TextSearch(self.rest + text)
        hashes = [self._message(message, search) for message in messages]
        opening = opening_hash(messages, self.opening, self.messages)
        outline = self.system_outline if self.messages else self._outline(messages)
        return PartHashes(self.salt, (*self.messages, *hashes), search.prompt[search.end :], opening, outline)

    def with_end(self) -> list[MessageHashes]:
        return [*self.messages, MessageHashes("end", self.digest(self.rest))]

    def digest(self, value: object) -> bytes:
        data = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        hasher = hashlib.sha256(self.salt)
        hasher.update(data)
        return hasher.digest()[:6]  # a chance collision would only misname a cause

    def _outline(self, messages: Sequence[Message]) -> bytes:
        system = "".join(own.text for own in messages[:1] if own.role == "system")
        return self.digest(system.encode().translate(None, _IN_CLOCKS_AND_IDS))

    def _message(self, message: Message, search: TextSearch) -> MessageHashes:
        texts, framing, written, before = message.texts, b"", b"", search.end
        looked_for = () if message.role == "assistant" else texts
        if starts := [start for start in map(search.find, looked_for) if start is not None]:
            framing = self.digest(search.prompt[before : starts[0]])
            written = self.digest(search.prompt[starts[0] : search.end])
        return MessageHashes(
            message.role,
            framing,
            written,
            self.digest((message.role, message.name, message.call_id, texts, message.calls)),
            self.digest(message.reasoning) if message.reasoning else b"",
            tuple([self.digest((n, p.digest)) for n, p in enumerate(message.parts) if type(p) is Image]),
            message.role == "assistant" and bool(message.reasoning or "think>" in message.text),
            message.path,
        )


def opening_hash(
    messages: Sequence[Message], so_far: bytes = b"", earlier: Sequence[MessageHashes] = ()
) -> bytes:
    """A hash of what comes before the first reply, which a clock in the system text does not change.

    An assistant's greeting is no reply. `so_far` is the hash of any `earlier` messages.
    """
    has_begun = any(own.role != "system" for own in earlier)
    for own in messages:
        if own.role == "assistant" and (has_begun or own.calls):
            break
        has_begun |= own.role != "system"
        texts = _CLOCK.sub("", own.text) if own.role == "system" else own.texts
        given = msgspec.json.encode((texts, [image.digest for image in own.images]))
        so_far = hashlib.sha256(so_far + given).digest()
    return so_far
