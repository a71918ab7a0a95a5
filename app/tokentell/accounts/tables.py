"""The schema as it is today. A change here needs a migration beside it."""

from sqlalchemy import Column, DateTime, MetaData, String, Table

metadata = MetaData()

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("sha256", String(64), nullable=False, unique=True),
    Column("name", String, nullable=False),
    Column("created_at", DateTime, nullable=False),  # times are UTC
    Column("revoked_at", DateTime),
)
