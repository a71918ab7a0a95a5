"""The changes that fit messages to a format that would refuse or drop them. None loses any text."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from tokentell.conversation import Message

GO_ON = Message("user", ("Continue.",))

_NOTED = Message("assistant", ("Noted.",))
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


def as_reminder(message: Message) -> Message:
    """A system message as a user's."""
    text = f"<system-reminder>\n{message.text}\n</system-reminder>"
    return replace(message, role="user", parts=(text, *message.images))


def merged(messages: list[Message]) -> Iterator[Message]:
    """Join adjacent user messages."""
    for role, group in groupby(messages, lambda message: message.role):
        run = list(group)
        if role == "user" and len(run) > 1:
            images = (image for message in run for image in message.images)
            run = [replace(run[0], parts=("\n\n".join(message.text for message in run), *images))]
        yield from run


def alternating(messages: list[Message]) -> Iterator[Message]:
    """Put a word in wherever users and answers do not take turns. Calls and results count as neither.

    So `user, call, result, user` becomes `user, call, result, "Noted.", user`.
    """
    spoke_last = "assistant"
    for message in messages:
        if message.role in ("user", "assistant") and not message.calls:
            if message.role == spoke_last:
                yield replace(_NOTED if spoke_last == "user" else GO_ON, path=message.path)
            spoke_last = message.role
        yield message


def with_short_ids(message: Message) -> Message:
    """Make each call id nine letters and digits. An id gives the same one in every request."""
    if message.role == "tool":
        return replace(message, call_id=_short_id(message.call_id))
    calls = tuple(replace(call, id=_short_id(call.id)) for call in message.calls)
    return replace(message, calls=calls) if calls else message


def _short_id(call_id: str) -> str:
    return call_id if _SHORT_ID.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:9]
