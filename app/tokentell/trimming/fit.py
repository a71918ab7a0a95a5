"""Choosing where to cut a conversation, so that it fits and the next call can still reuse the cache.

A cut that moves changes the prompt's start, and so loses the whole cache. To move it seldom with no state,
cuts are put on lines that are half a budget apart, measured from the conversation's first turn. A growing
conversation has the same lines on every call. With a budget of 40 thousand tokens:

    length of the conversation    30   41   59   61   79   81
    the cut                        -   20   20   40   40   60
    what is sent                  30   21   39   21   39   21

Where no line leaves enough of the budget in use, one halfway between them is taken, and so on. Weights only
choose which cut to try: the request that is returned has been read and counted like any other.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from tokentell.conversation import Json
from tokentell.errors import CannotFit
from tokentell.formats import FORMATS, read_request
from tokentell.formats.request import Request
from tokentell.formats.sizing import FitRequest
from tokentell.limits import REQUESTS_WORTH
from tokentell.prompts.preparer import Preparer
from tokentell.trimming.turns import Turns

LEAST_USED = 0.4  # of the budget

_HALVINGS = 16


class Dropped(NamedTuple):
    """What was left out of a request."""

    items: list[int]  # their indices in its `messages` or `input`
    tokens: int


class Fitted(NamedTuple):
    """A request that fits its budget, and its exact count."""

    model: str
    request: Json
    tokens: int
    dropped: Dropped

    def json(self) -> Json:
        return self._asdict() | {"dropped": self.dropped._asdict()}


class _Tried(NamedTuple):
    cut: int
    tokens: int


def fit(preparer: Preparer, asked: FitRequest) -> Fitted:
    """Drop a request's oldest turns until it fits, or raise `CannotFit`."""
    wire, budget = FORMATS[asked.format], asked.max_tokens
    body = asked.request

    def read(body: Json) -> Request:
        named = body | {"model": asked.model} if asked.model else body
        return read_request(asked.format, named, ignoring=wire.counting_fields)

    model = preparer.catalogue.find((request := read(body)).model)
    whole = preparer.prepare_whole(model, request)
    if whole.tokens <= budget:
        return Fitted(model.id, body, whole.tokens, Dropped([], 0))
    items = body.get(wire.items_field)
    turns = Turns(model, request, len(items), budget // 4) if isinstance(items, list) else None
    if not (items and turns):
        raise CannotFit(whole.tokens, budget)

    def trimmed(cut: int) -> Json:
        dropped = set(turns.dropped(cut))
        return body | {wire.items_field: [item for n, item in enumerate(items) if n not in dropped]}

    def count(cut: int) -> int:
        return preparer.prepare_whole(model, read(trimmed(cut))).tokens

    cut, tokens = _search(turns, count, whole.tokens, budget, int(REQUESTS_WORTH / whole.limit_share()))
    return Fitted(model.id, trimmed(cut), tokens, Dropped(turns.dropped(cut), whole.tokens - tokens))


def _search(turns: Turns, count: Callable[[int], int], whole: int, budget: int, most_tries: int) -> _Tried:
    """Narrow in on a cut, between one that is known to be too long and one that is known to fit."""
    last, gone = len(turns), turns.dropped_weights()
    over, under = _Tried(0, whole), _Tried(last, count(last) if gone[last] else whole)
    if under.tokens > budget:
        raise CannotFit(under.tokens, budget)
    # Where the tools alone take 40%, the turns still get some of the rest.
    floor = max(LEAST_USED * budget, under.tokens + (budget - under.tokens) / 4)
    ranks, least = _ranks(turns, budget), LEAST_USED * budget
    for _ in range(most_tries):
        if under.tokens >= floor:
            break
        slope = (over.tokens - under.tokens) / (gone[under.cut] - gone[over.cut] or 1)
        likely = {n: over.tokens - slope * (gone[n] - gone[over.cut]) for n in range(over.cut + 1, under.cut)}
        # An answer is left without its question only to reach the least share of the budget.
        between = [n for n in likely if not turns.is_orphaning[n] or under.tokens < least <= likely[n]]
        if not between:
            break
        fitting = [n for n in between if likely[n] <= budget] or between[-1:]
        cut = max([n for n in fitting if likely[n] >= floor] or fitting[:1], key=ranks.__getitem__)
        tried = _Tried(cut, count(cut))
        over, under = (tried, under) if tried.tokens > budget else (over, tried)
    return under


def _ranks(turns: Turns, budget: int) -> list[tuple[bool, int]]:
    """Rank each cut: first if it is before a user's message, then by the coarsest line that it just passed.

    Lines are multiples of powers of two, so that is the highest bit in which it differs from the cut before.
    """
    ranks, before = [], {True: 0, False: 0}
    for is_users, weight in zip(turns.is_users, accumulate(turns.weights, initial=0), strict=False):
        place = (2 * weight << _HALVINGS) // budget
        ranks.append((is_users, min((place ^ before[is_users]).bit_length(), _HALVINGS + 1)))
        before[is_users] = place
    return ranks
