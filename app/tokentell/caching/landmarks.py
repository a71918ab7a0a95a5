"""Hashes by which a request finds the earlier ones of its conversation, even with no block in common.

A turn is an assistant's message and those that follow it, and the opening is a turn too. A request with the
turns A B C leaves four landmarks. The next one, A B C D, looks for each:

    landmark                                    outlasts
    all that was given, with A B C              nothing; it is the usual case, and needs no comparison
    A B C alone                                 another system text, other tools, options or model
    C                                           an edit before it, or a trimmed start
    B                                           an edit in C

A first request has no B. It leaves its last message in that place, since earlier ones may be a preamble.
"""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from tokentell.caching.fingerprint import Fingerprint, MessageHashes

_EXTRAS = attrgetter("reasoning", "images")
_TURNS_LEFT, _TURNS_SOUGHT = 2, 6


class Landmarks(NamedTuple):
    """`given` and `history` have one for the request, and one for it without its last turn."""

    given: list[int]
    history: list[int]
    turns: list[int]  # the latest first

    @classmethod
    def of(cls, fingerprint: Fingerprint, key_id: str) -> "Landmarks":
        def mark(*parts: object) -> int:
            return xxh3_64_intdigest(msgspec.msgpack.encode((key_id, parts))) >> 1  # of salted hashes

        history = fingerprint.history
        contents = [message.content for message in history]
        edges = [len(history), *_latest_turn_starts(history)]
        ends = [end for end in edges[:2] if end] or [0]
        setting = fingerprint.system, fingerprint.tools, fingerprint.model, fingerprint.template_options
        extras = list(map(_EXTRAS, history))
        turns = [contents[start:end] for end, start in pairwise(edges) if end]
        if turns and not edges[-1]:
            turns.append(turns[-1][-1:])
        # Only the system text and the tools tell an opening from another agent's same task.
        agent, opening = (fingerprint.system_outline, fingerprint.tools), () if edges[-1] else edges[-2:]
        return cls(
            [mark("given", setting, contents[:end], extras[:end]) for end in ends],
            [
                mark("history", contents[:end], (agent, extras[:end]) if end in opening else None)
                for end in ends
            ],
            [mark("turn", turn) for turn in turns],
        )

    @property
    def sought(self) -> list[int]:
        return [*self.given, *self.history, *self.turns]

    @property
    def left(self) -> set[int]:
        return {self.given[0], self.history[0], *self.turns[:_TURNS_LEFT]}


def _latest_turn_starts(history: Sequence[MessageHashes]) -> list[int]:
    starts: list[int] = []
    for number in range(len(history) - 1, 0, -1):
        if history[number].role == "assistant" != history[number - 1].role:
            starts.append(number)
            if len(starts) == _TURNS_SOUGHT:
                return starts
    return [*starts, 0]
