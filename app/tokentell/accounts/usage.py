"""Reading the usage log."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Select, String, cast, func, select, tuple_

from tokentell.accounts.database import Database
from tokentell.accounts.prices import money
from tokentell.accounts.tables import COUNTS, api_keys, usage_log
from tokentell.conversation import Json
from tokentell.errors import DatabaseUnavailable, InvalidRequest

FIGURES = (*COUNTS, "cost_nanodollars", "saved_nanodollars")
# The engine may have reused another key's prompt, so its figures are for the operator alone.
OPERATORS_COLUMNS = ("key_name", "engine_prompt_tokens", "engine_cached_tokens", "drift_tokens")

_row = usage_log.c
_COLUMNS: dict[str, ColumnElement[Any]] = {
    **_row,
    "key_name": select(api_keys.c.name).where(api_keys.c.id == _row.key_id).scalar_subquery(),
    "date": cast(func.date(_row.time), String),
}
ROW_NAMES = ("request_id", "time", "key_id", "model", "endpoint", "outcome", *FIGURES, *OPERATORS_COLUMNS)


@dataclass(frozen=True)
class Selection:
    """A filter on the usage log. A field that is None lets every row through."""

    key_id: str | None = None
    model: str | None = None
    first_day: date | None = None  # UTC
    last_day: date | None = None

    def __post_init__(self) -> None:
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise InvalidRequest("`from` is after `to`")

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.key_id:
            yield _row.key_id == self.key_id
        if self.model:
            yield func.lower(_row.model) == func.lower(self.model)
        if self.first_day:
            yield _row.time >= datetime.combine(self.first_day, time.min)
        if self.last_day:
            yield _row.time <= datetime.combine(self.last_day, time.max)


class UsageLog:
    """Reads the log's rows and sums. The ledger writes them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._readers = threading.Semaphore(2)  # the other connections are kept for billing

    def page(self, selection: Selection, size: int, after: str | None = None) -> list[Json]:
        """Return up to `size` rows, newest first, starting behind the row whose request id is `after`."""
        query = select(*_labelled(ROW_NAMES)).order_by(_row.time.desc(), _row.id.desc()).limit(size)
        if after:
            place = select(_row.time, _row.id).where(_row.request_id == after)
            if not (found := self._read(place, Selection(selection.key_id))):
                raise InvalidRequest("`after` is not the request id of a row in this key's log")
            query = query.where(tuple_(_row.time, _row.id) < tuple(found[0].values()))
        rows = self._read(query, selection)
        return [_with_dollars(row | {"time": f"{row['time']:%Y-%m-%dT%H:%M:%S.%f}Z"}) for row in rows]

    def rows(self, selection: Selection) -> Iterator[Json]:
        after = None
        while page := self.page(selection, 1_000, after):
            yield from page
            after = page[-1]["request_id"]

    def sums(self, selection: Selection, by: Sequence[str]) -> list[Json]:
        """Add up the selected rows, in groups by the columns named in `by`."""
        groups = _labelled(by)
        figures = (func.sum(_row[name]).label(name) for name in FIGURES)
        drift = func.sum(func.abs(_row.drift_tokens)).label("drift_tokens")
        query = select(*groups, func.count().label("requests"), *figures, drift)
        query = query.group_by(*groups).order_by(*groups)
        return [{name: row[name] for name in by} | totals([row]) for row in self._read(query, selection)]

    def _read(self, query: Select[*tuple[Any, ...]], selection: Selection) -> list[Json]:
        if not self._database.exists():
            return []
        if not self._readers.acquire(timeout=5):
            raise DatabaseUnavailable("too many reports are waiting for the database")
        try:
            with self._database.reading() as connection:
                return list(map(dict, connection.execute(query.where(*selection.conditions())).mappings()))
        finally:
            self._readers.release()


def totals(sums: Sequence[Json]) -> Json:
    """Add up rows or sums, and include the dollar amounts and the cache hit rate."""
    added: Json = {name: sum(int(row[name] or 0) for row in sums) for name in ("requests", *FIGURES)}
    hit_rate = round(added["cached_tokens"] / max(added["input_tokens"], 1), 4)
    drift = sum(abs(int(row["drift_tokens"] or 0)) for row in sums)  # opposite drifts must not cancel out
    return _with_dollars(added) | {"cache_hit_rate": hit_rate, "drift_tokens": drift}


def _labelled(names: Sequence[str]) -> list[ColumnElement[Any]]:
    return [_COLUMNS[name].label(name) for name in names]


def _with_dollars(row: Json) -> Json:
    return row | money("cost", row["cost_nanodollars"]) | money("saved", row["saved_nanodollars"])
