"""The fingerprints of recent generations."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "fingerprints",
        sa.Column("request_id", sa.String, primary_key=True),
        sa.Column("key_id", sa.String(16), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False, index=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
