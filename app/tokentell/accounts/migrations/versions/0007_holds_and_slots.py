"""Calls that wait for more of a hold, llama.cpp's slots, and an index for one model's rows."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("usage_log", sa.Column("stalled_at", sa.DateTime))
    op.create_index("ix_usage_log_key_id_model_time", "usage_log", ["key_id", "model", "time"])
    op.create_table(
        "engine_slots",
        sa.Column("engine", sa.String, primary_key=True),
        sa.Column("slot", sa.Integer, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("request_id", sa.String, nullable=False),
        sa.Column("busy_until", sa.DateTime, nullable=False),
    )
