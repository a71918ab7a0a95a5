"""Keys' policies, credits that may be retried, and the cause of each cache miss."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("models", sa.JSON(none_as_null=True)))
    op.add_column("api_keys", sa.Column("expires_at", sa.DateTime))
    op.add_column("api_keys", sa.Column("monthly_budget_nanodollars", sa.BigInteger))
    op.add_column("api_keys", sa.Column("changes", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "credits",
        sa.Column("key_id", sa.String(16), primary_key=True),
        sa.Column("idempotency_key", sa.String, primary_key=True),
        sa.Column("nanodollars", sa.BigInteger, nullable=False),
    )
    for name in "miss_cause", "miss_place":
        op.add_column("usage_log", sa.Column(name, sa.String))
    for name in "lost_tokens", "lost_nanodollars":
        op.add_column("usage_log", sa.Column(name, sa.BigInteger))
    op.create_table(
        "landmarks",
        sa.Column("hash", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("request_id", sa.String, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False, index=True),
    )
