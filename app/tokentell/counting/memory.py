"""Counting request bodies, and a growing conversation's settled turns only once.

All that is remembered of a conversation is a hash of its start, the number that this adds, and its size.
"""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from tokentell.counting.history import History
from tokentell.counting.requests import count_request
from tokentell.counting.tokens import Counted, count_conversation
from tokentell.errors import TokentellError
from tokentell.formats import FORMATS
from tokentell.formats.json_text import parse_json, surely_few_values
from tokentell.formats.request import Request
from tokentell.formats.split_body import SplitBody
from tokentell.limits import fullness
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel

ENTRIES = 20_000  # of a fixed size, about 500 bytes
SMALLEST_BYTES = 16_000  # a smaller body is quicker to count whole

_MOST_ATTEMPTS = 3
_BEGINS_WITH_TEXT = re.compile(rb'[^\[]{0,200}"text":\s*"')  # a long text is not worth splitting


class Count(NamedTuple):
    model: ServedModel
    tokens: int
    remember: Callable[[], None] | None = None  # work for the next request, best done after the reply
    whole: Counted | None = None


class _Start(NamedTuple):
    outlook: frozenset[str]
    has_tools: bool
    adds: int  # tokens
    length: int  # characters
    fullness: float  # at most this share of any limit


_NOTHING = _Start(frozenset(), False, 0, 0, 0)


class BodyCounter:
    def __init__(
        self, catalogue: Catalogue, entries: int = ENTRIES, smallest_bytes: int = SMALLEST_BYTES
    ) -> None:
        self.catalogue, self._smallest_bytes = catalogue, smallest_bytes
        self._starts: LRUCache[bytes, _Start] = LRUCache(entries)
        self._lock = threading.Lock()

    def count(self, format_name: str, data: bytes, owner: str, request: Request | None = None) -> Count:
        """What is remembered for one owner is never used for another. `request` is `data`, already read."""
        history, count = self._consult(format_name, data, owner)
        if count:
            return count
        request = request or FORMATS[format_name].read(parse_json(data))
        model = self.catalogue.find(request.model)
        if request.text is not None or request.draft is None:
            return Count(model, count_request(model, request))
        whole = count_conversation(model, request.draft.conversation())
        count = self._count(history, whole) if history else Count(model, whole.tokens)
        return Count(model, count.tokens, count.remember, whole)

    def _consult(self, format_name: str, data: bytes, owner: str) -> tuple[History | None, Count | None]:
        is_worth_it = len(data) >= self._smallest_bytes and not _BEGINS_WITH_TEXT.match(data)
        if is_worth_it and surely_few_values(data):
            # Whatever is wrong with a body, it is reading it whole that reports the right fault first.
            with suppress(TokentellError, ValueError, RecursionError):
                history = self._history(format_name, data, owner)
                return history, self._recall(history) if history else None
        return None, None

    def _history(self, format_name: str, data: bytes, owner: str) -> History | None:
        body = SplitBody(FORMATS[format_name], data)
        heading = body.heading()
        model = self.catalogue.find(heading.model)
        if heading.text is not None or heading.draft is None or not model.has_independent_turns:
            return None
        return History(
            model, body, f"{owner} {format_name} {model.id}\n".encode() + heading.draft.fingerprint()
        )

    def _recall(self, history: History) -> Count | None:
        with self._lock:
            known = [(i, self._starts[key]) for i, key in enumerate(history.keys) if key in self._starts]
        for _ in range(_MOST_ATTEMPTS):
            if not known:
                break
            index, start = known.pop()
            if not (tail := history.tail(index, start.has_tools)):
                break
            if tail.outlook == start.outlook:
                read = count_conversation(history.model, tail.conversation)
                after, may_resume = history.text(read.prompt, stub=True), history.model.tokenizer.may_resume
                fits = start.fullness + fullness(read.size) < 1 and may_resume(start.length, None, after)
                return self._count(history, read, index, start) if fits else None
            known = [entry for entry in known if entry[1].outlook >= tail.outlook]  # it only ever grows
        return None

    def _count(self, history: History, read: Counted, first_item: int = 0, start: _Start = _NOTHING) -> Count:
        remember = partial(self._remember, history, read, first_item, start)
        return Count(history.model, start.adds + read.tokens, remember)

    def _remember(self, history: History, read: Counted, first_item: int, earlier: _Start) -> None:
        model, has_tools = history.model, bool(read.conversation.tools)
        index = history.last_settled_turn(read.conversation, first_item)
        if not (index and index != first_item and (tail := history.tail(index, has_tools))):
            return
        last = count_conversation(model, tail.conversation)
        whole, after = history.text(read.prompt, stub=bool(first_item)), history.text(last.prompt, stub=True)
        between = whole.removesuffix(after)
        length = earlier.length + len(between)
        if between != whole and model.tokenizer.may_resume(length, between, after):
            adds = earlier.adds + read.tokens - last.tokens
            start = _Start(tail.outlook, has_tools, adds, length, earlier.fullness + fullness(read.size))
            with self._lock:
                self._starts[history.keys[index]] = start
