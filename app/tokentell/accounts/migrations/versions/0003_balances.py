"""Balances, rate limits and holds, and each call's id and saving."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in "requests_per_minute", "credit_nanodollars", "balance_nanodollars":
        op.add_column("api_keys", sa.Column(name, sa.BigInteger))
    op.add_column("usage_log", sa.Column("request_id", sa.String))
    op.add_column("usage_log", sa.Column("saved_nanodollars", sa.BigInteger))
    op.add_column("usage_log", sa.Column("held_nanodollars", sa.BigInteger))
    op.add_column("usage_log", sa.Column("held_until", sa.DateTime))
    op.execute("UPDATE usage_log SET request_id = 'req_' || id")
    op.create_index("ix_usage_log_request_id", "usage_log", ["request_id"], unique=True)
    op.create_index("ix_usage_log_time", "usage_log", ["time"])
    held = sa.text("held_until IS NOT NULL")
    op.create_index(
        "ix_usage_log_holds", "usage_log", ["key_id", "held_until"], sqlite_where=held, postgresql_where=held
    )
