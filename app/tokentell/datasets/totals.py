"""The sums over many counts on one model, in memory that does not grow with their number."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from math import ceil

from tokentell.accounts.prices import Prices, money
from tokentell.conversation import Json
from tokentell.models.served import ServedModel

MOST_NAMED = 1_000  # of the records that are over the window, or that failed
PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


class Totals:
    def __init__(self, model: ServedModel, window: int | None) -> None:
        self._model, self._window = model, window
        self._sizes = Counter[int]()  # how many records have each count
        self._over: list[Json] = []

    def add(self, tokens: int, **place: object) -> None:
        """`place` names the record, should it be over the window."""
        self._sizes[tokens] += 1
        if self._is_over(tokens) and len(self._over) < MOST_NAMED:
            self._over.append({**place, "tokens": tokens})

    def json(self) -> Json:
        tokens = sum(size * records for size, records in self._sizes.items())
        return {
            "model": self._model.id,
            "records": self._sizes.total(),
            "tokens": tokens,
            "percentiles": self._percentiles(),
            "context_window": self._window,
            "over_window": sum(records for size, records in self._sizes.items() if self._is_over(size)),
            "first_over_window": self._over,
            **money(
                "input_cost",
                tokens * Prices.of(self._model.settings).input if self._model.has_prices else None,
            ),
        }

    def _is_over(self, tokens: int) -> bool:
        return self._window is not None and tokens > self._window

    def _percentiles(self) -> Json | None:
        """By nearest rank, so each is the count of some record."""
        if not (sizes := sorted(self._sizes)):
            return None
        up_to = list(accumulate(self._sizes[size] for size in sizes))
        return {name: sizes[bisect_left(up_to, ceil(p * up_to[-1] / 100))] for name, p in PERCENTILES.items()}
