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
from itertools import takewhile
from typing import NamedTuple

import msgspec

from tokentell.caching.fingerprint import MessageHashes
from tokentell.conversation import Image, Message
from tokentell.prompts.search import TextSearch

_CLOCK = re.compile(r"\d(?:\d*+(?:[-:/.T ]\d++)++|\d{8,})")  # a date, a time, or seconds since the epoch


class PartHashes(NamedTuple):
    salt: bytes  # a secret of the caller's key, so that nobody else can test a guess against a hash
    messages: tuple[MessageHashes, ...] = ()
    rest: str = ""  # the prompt after the last text that was found
    opening: bytes = b""

    def extended(self, messages: Sequence[Message], text: str) -> "PartHashes":
        """Add messages, and the text that was rendered for them."""
        search = TextSearch(self.rest + text)
        hashes = [self._message(message, search) for message in messages]
        opening = self.opening or opening_hash(messages)
        return PartHashes(self.salt, (*self.messages, *hashes), search.prompt[search.end :], opening)

    def with_end(self) -> list[MessageHashes]:
        return [*self.messages, MessageHashes("end", self.digest(self.rest))]

    def digest(self, value: object) -> bytes:
        data = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        hasher = hashlib.sha256(self.salt)
        hasher.update(data)
        return hasher.digest()[:6]  # a chance collision would only misname a cause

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


def opening_hash(messages: Sequence[Message]) -> bytes:
    """A hash of what comes before the first reply. A clock in the system text does not change it."""
    opening = [
        (
            _CLOCK.sub("", own.text) if own.role == "system" else own.texts,
            [image.digest for image in own.images],
        )
        for own in takewhile(lambda message: message.role != "assistant", messages)
    ]
    return hashlib.sha256(msgspec.json.encode(opening)).digest()
