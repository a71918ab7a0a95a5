"""Daily sums of the usage log, and the triggers that keep them. Any that are there are made anew."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

GROUP = "key_id, date, model, outcome, miss_cause"
FIGURES = (
    *("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "billed_tokens"),
    *("cost_nanodollars", "saved_nanodollars", "drift_tokens", "lost_tokens", "lost_nanodollars"),
)
SUMS = ("requests", *FIGURES)
SOURCES = ", ".join(("key_id", "time", "model", "outcome", "miss_cause", "miss_place", *FIGURES))


def upgrade() -> None:
    op.drop_table("usage_days", if_exists=True)
    op.create_table(
        "usage_days",
        sa.Column("key_id", sa.String(16), primary_key=True),
        *(
            sa.Column(name, sa.String, primary_key=True)
            for name in ("date", "model", "outcome", "miss_cause")
        ),
        sa.Column("miss_place", sa.String),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in SUMS),
    )
    if op.get_bind().dialect.name == "sqlite":
        _sqlite_triggers()
    else:
        _postgresql_triggers()


def _sqlite_triggers() -> None:
    day = "date(time)"
    op.execute(_adding("SELECT 1 AS sign, * FROM usage_log", day))
    new, old = (
        f"SELECT {sign} AS sign, " + ", ".join(f"{row}.{name} AS {name}" for name in SOURCES.split(", "))
        for sign, row in ((1, "new"), (-1, "old"))
    )
    for event, rows in ("INSERT", new), ("DELETE", old), (f"UPDATE OF {SOURCES}", f"{new} UNION ALL {old}"):
        name = f"usage_days_{event[:6].lower()}"
        op.execute(f"DROP TRIGGER IF EXISTS {name}")
        op.execute(f"CREATE TRIGGER {name} AFTER {event} ON usage_log BEGIN {_adding(rows, day)}; END")


def _postgresql_triggers() -> None:
    """One run for each statement: one for each row would make a bulk load quadratic."""
    day = "to_char(time, 'YYYY-MM-DD')"
    op.execute(_adding("SELECT 1 AS sign, * FROM usage_log", day))
    new, old = "SELECT 1 AS sign, * FROM added", "SELECT -1 AS sign, * FROM removed"
    for event, tables, rows in (
        ("INSERT", "NEW TABLE added", new),
        ("DELETE", "OLD TABLE removed", old),
        ("UPDATE", "NEW TABLE added OLD TABLE removed", f"{new} UNION ALL {old}"),
    ):
        name, body = f"usage_days_{event.lower()}", f"BEGIN {_adding(rows, day)}; RETURN NULL; END"
        op.execute(f"DROP FUNCTION IF EXISTS {name} CASCADE")
        op.execute(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
        op.execute(
            f"CREATE TRIGGER {name} AFTER {event} ON usage_log REFERENCING {tables} EXECUTE FUNCTION {name}()"
        )


def _adding(rows: str, day: str) -> str:
    """The statement that adds rows of the log to their days' sums, each with its `sign`."""
    values = [f"abs({name})" if name == "drift_tokens" else name for name in FIGURES]
    sums = ["sum(sign)", *(f"sum(sign * coalesce({value}, 0))" for value in values)]
    return (
        f"INSERT INTO usage_days ({GROUP}, miss_place, {', '.join(SUMS)})"
        f" SELECT key_id, {day}, model, outcome, coalesce(miss_cause, ''),"
        f" max(CASE WHEN sign > 0 THEN miss_place END), {', '.join(sums)} FROM ({rows}) AS signed"
        f" GROUP BY 1, 2, 3, 4, 5 HAVING {' OR '.join(f'{own} != 0' for own in sums)}"
        f" ON CONFLICT ({GROUP}) DO UPDATE SET"
        " miss_place = coalesce(excluded.miss_place, usage_days.miss_place), "
        + ", ".join(f"{name} = usage_days.{name} + excluded.{name}" for name in SUMS)
    )
