"""The prefix index and the usage log."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "prefix_blocks",
        sa.Column("hash", sa.LargeBinary(16), primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False, index=True),
    )
    counts = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "billed_tokens")
    op.create_table(
        "usage_log",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("key_id", sa.String(16), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("model", "endpoint", "outcome")),
        *(
            sa.Column(n, sa.BigInteger, nullable=False, server_default="0")
            for n in (*counts, "cost_nanodollars")
        ),
        sa.Column("engine_prompt_tokens", sa.BigInteger),
        sa.Column("engine_cached_tokens", sa.BigInteger),
    )
    op.create_index("ix_usage_log_key_id_time", "usage_log", ["key_id", "time"])
