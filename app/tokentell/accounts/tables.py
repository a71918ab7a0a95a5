"""The schema as it is today. A change here needs a migration beside it."""

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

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

prefix_blocks = Table(
    "prefix_blocks",
    metadata,
    Column("hash", LargeBinary(16), primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),  # seconds since the epoch
)

_COUNTS = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "billed_tokens")

usage_log = Table(
    "usage_log",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("key_id", String(16), nullable=False),
    Column("model", String, nullable=False),
    Column("endpoint", String, nullable=False),
    Column("outcome", String, nullable=False),
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in (*_COUNTS, "cost_nanodollars")
    ),
    Column("engine_prompt_tokens", BigInteger),
    Column("engine_cached_tokens", BigInteger),
    Index("ix_usage_log_key_id_time", "key_id", "time"),
)
