"""Reading the usage log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, func, select

from tokentell.accounts.advice import ADVICE
from tokentell.accounts.database import Database
from tokentell.accounts.prices import money
from tokentell.accounts.tables import FIGURES, LOSSES, api_keys, usage_days, usage_log
from tokentell.conversation import Json
from tokentell.errors import InvalidRequest

# The engine may have reused another key's prompt, so its figures are for the operator alone.
OPERATORS_COLUMNS = ("key_name", "engine_prompt_tokens", "engine_cached_tokens", "drift_tokens")
GROUPS = {name: [name] for name in ("date", "model", "outcome", "miss_cause")} | {
    "key": ["key_id", "key_name"]
}

_row, _day = usage_log.c, usage_days.c
_FIRST_NAMES = ("request_id", "time", "key_id", "model", "endpoint", "outcome", *FIGURES, *OPERATORS_COLUMNS)
_MISS_NAMES = ("miss_cause", "miss_place", *LOSSES)
# Columns that were added later come last, so that a spreadsheet finds the others where they were.
CSV_COLUMNS = (*_FIRST_NAMES[:-1], "cost_usd", "saved_usd", "drift_tokens", *_MISS_NAMES, "lost_usd")
_LATEST_PLACE = func.substr(func.max(_day.date + _day.miss_place), len("YYYY-MM-DD") + 1).label("miss_place")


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

    def of_rows(self) -> Iterator[ColumnElement[bool]]:
        """Its conditions on the log, but for the model."""
        if self.key_id:
            yield _row.key_id == self.key_id
        if self.first_day:
            yield _row.time >= datetime.combine(self.first_day, time.min)
        if self.last_day:
            yield _row.time <= datetime.combine(self.last_day, time.max)

    def of_days(self) -> Iterator[ColumnElement[bool]]:
        yield _day.requests > 0
        if self.key_id:
            yield _day.key_id == self.key_id
        if self.model:
            yield func.lower(_day.model) == func.lower(self.model)
        if self.first_day:
            yield _day.date >= self.first_day.isoformat()
        if self.last_day:
            yield _day.date <= self.last_day.isoformat()


class UsageLog:
    """Reads the log's rows and sums, at a cost that follows the page and the days. The ledger writes them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, selection: Selection, size: int, after: str | None = None) -> list[Json]:
        """Return up to `size` rows, newest first, starting behind the row whose request id is `after`."""
        query = (
            select(*_labelled(usage_log, (*_FIRST_NAMES, *_MISS_NAMES)))
            .order_by(_row.time.desc(), _row.id.desc())
            .limit(size)
        )
        if selection.model:  # by its spellings, since an index cannot find it in any letter case
            spellings = self._read(select(_day.model).distinct().where(*selection.of_days()))
            query = query.where(_row.model.in_([own["model"] for own in spellings]))
        if after:
            place = select(_row.time, _row.id).where(_row.request_id == after)
            if not (found := self._read(place.where(*Selection(selection.key_id).of_rows()))):
                raise InvalidRequest("`after` is not the request id of a row in this key's log")
            moment, number = found[0].values()
            query = query.where(_row.time <= moment, (_row.time < moment) | (_row.id < number))
            if moment.date() <= (selection.last_day or date.max):  # SQLite might start from the wrong bound
                selection = replace(selection, last_day=None)
        rows = self._read(query.where(*selection.of_rows()))
        return [
            _with_dollars(row | {"time": f"{row['time']:%Y-%m-%dT%H:%M:%S.%f}Z"}, "cost", "saved", "lost")
            for row in rows
        ]

    def rows(self, selection: Selection) -> Iterator[Json]:
        after = None
        while page := self.page(selection, 1_000, after):
            yield from page
            after = page[-1]["request_id"]

    def sums(self, selection: Selection, by: Sequence[str]) -> list[Json]:
        """Add up the selected rows, in groups by the columns named in `by`.

        Groups by `miss_cause` are ranked by the money lost. Any other group names its costliest cause.
        """
        groups = _labelled(usage_days, list(dict.fromkeys([*by, "miss_cause"])))
        figures = (func.sum(_day[n]).label(n) for n in ("requests", *FIGURES, "drift_tokens", *LOSSES))
        query = select(*groups, *figures, _LATEST_PLACE).where(*selection.of_days())
        rows = self._read(query.group_by(*groups).order_by(*groups))
        for row in rows:
            row["miss_cause"] = row["miss_cause"] or None
        if "miss_cause" in by:
            return [
                {name: row[name] for name in by}
                | totals([row])
                | {"miss_place": row["miss_place"], "advice": ADVICE.get(row["miss_cause"])}
                for row in sorted(rows, key=_loss, reverse=True)
            ]
        grouped = [(labels, list(own)) for labels, own in groupby(rows, lambda row: {n: row[n] for n in by})]
        return [
            labels | totals(own) | {"top_miss_cause": max(own, key=_loss)["miss_cause"]}
            for labels, own in grouped
        ]

    def _read(self, query: Select[*tuple[Any, ...]]) -> list[Json]:
        if not self._database.exists():
            return []
        with self._database.reading() as connection:
            return list(map(dict, connection.execute(query).mappings()))


def totals(sums: Sequence[Json]) -> Json:
    """Add up rows or sums, and include the dollar amounts and the cache hit rate."""
    added: Json = {name: sum(int(row[name] or 0) for row in sums) for name in ("requests", *FIGURES)}
    hit_rate = round(added["cached_tokens"] / max(added["input_tokens"], 1), 4)
    drift = sum(abs(int(row["drift_tokens"] or 0)) for row in sums)  # opposite drifts must not cancel out
    lost: Json = {name: sum(int(row.get(name) or 0) for row in sums) for name in LOSSES}
    added = _with_dollars(added, "cost", "saved") | {"cache_hit_rate": hit_rate, "drift_tokens": drift}
    return added | _with_dollars(lost, "lost")


def _loss(row: Json) -> tuple[int, int, bool, int]:
    """What ranks causes. Tokens decide on a free model, and full hits come last."""
    return row["lost_nanodollars"], row["lost_tokens"], bool(row["miss_cause"]), row["requests"]


def _labelled(table: Table, names: Sequence[str]) -> list[ColumnElement[Any]]:
    key_name = select(api_keys.c.name).where(api_keys.c.id == table.c.key_id).scalar_subquery()
    return [(key_name if name == "key_name" else table.c[name]).label(name) for name in names]


def _with_dollars(row: Json, *amounts: str) -> Json:
    for name in amounts:
        row = row | money(name, row[f"{name}_nanodollars"])
    return row
