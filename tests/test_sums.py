"""The daily sums are those of the log, whatever is done to it, and the exports keep their shape."""

import json
import random
from collections import defaultdict
from datetime import datetime, timedelta

import pytest
from sqlalchemy import delete, insert, select, update

from processes import environment, tokentell
from support import on_both_databases
from tokentell.accounts.tables import FIGURES, LOSSES, usage_log
from tokentell.accounts.usage import Selection

_row = usage_log.c


@pytest.fixture
def log(accounts):
    dice = random.Random(0)
    rows = [
        {
            "request_id": f"req_{number}",
            "time": datetime(2027, 1, 1) + timedelta(hours=dice.randrange(96)),
            "key_id": dice.choice("ab"),
            "model": dice.choice(["m", "M", "n"]),
            "endpoint": "/",
            "outcome": dice.choice(["completed", "unfinished"]),
            "drift_tokens": dice.choice([None, -3, 2]),
            "miss_cause": dice.choice([None, "expired"]),
            **{name: dice.randrange(10 ** (number // 1000 + 1)) for name in (*FIGURES, *LOSSES)},
        }
        for number in range(5_500)
    ]
    with accounts.database.writing("test") as (connection, _):
        connection.execute(insert(usage_log).returning(_row.id), rows)
    return rows


@on_both_databases
def test_the_sums_follow_the_log(accounts, log):
    with accounts.database.writing("test") as (connection, _):
        connection.execute(
            update(usage_log).where(_row.id % 3 == 0), {"outcome": "failed", "saved_nanodollars": None}
        )
        connection.execute(update(usage_log).where(_row.id % 7 == 0), {"time": datetime(2027, 2, 1)})
        connection.execute(delete(usage_log).where((_row.id % 5 == 0) | (_row.model == "n")))
        groups = defaultdict(list)
        for row in connection.execute(select(usage_log)):
            groups[row.key_id, str(row.time.date()), row.model, row.outcome, row.miss_cause].append(row)
    by = ["key_id", "date", "model", "outcome", "miss_cause"]
    sums = {tuple(own[name] for name in by): own for own in accounts.usage.sums(Selection(), by)}
    assert sums.keys() == groups.keys()
    for group, rows in groups.items():
        expected = {
            name: sum(abs(getattr(row, name) or 0) for row in rows)
            for name in (*FIGURES, *LOSSES, "drift_tokens")
        }
        assert sums[group].items() >= (expected | {"requests": len(rows)}).items()


@on_both_databases
def test_pages_miss_no_row(accounts, log):
    selection = Selection("a", "m", last_day=datetime(2027, 1, 3).date())
    wanted = [row for row in log if row["key_id"] == "a" and row["model"] != "n" and row["time"].day <= 3]
    newest_first = [row["request_id"] for row in sorted(wanted, key=lambda row: row["time"])][::-1]
    assert len(newest_first) > 1_000
    assert [row["request_id"] for row in accounts.usage.rows(selection)] == newest_first


def test_an_export_of_several_batches(log, tmp_path):
    env, cost = environment(tmp_path), sum(row["cost_nanodollars"] for row in log)
    assert (
        sum(row["cost_nanodollars"] for row in json.loads(tokentell(env, "usage", "--json").stdout)) == cost
    )
    _, *lines, total = tokentell(env, "usage").stdout.splitlines()
    assert len(lines) == len(log)
    assert total.split()[-4] == f"{cost / 1e9:.9f}".rstrip("0")
    assert json.loads(tokentell(env, "usage", "--json", "--to", "2026-01-01").stdout) == []
