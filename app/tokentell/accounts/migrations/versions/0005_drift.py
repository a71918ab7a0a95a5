"""How far the engine's count of each prompt was from ours."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("usage_log", sa.Column("drift_tokens", sa.BigInteger))
