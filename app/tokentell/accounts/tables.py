"""The schema as it is today. A change here needs a migration beside it."""

from sqlalchemy import (
    JSON,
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
    text,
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
    Column("requests_per_minute", BigInteger),  # null is the default
    Column("credit_nanodollars", BigInteger),  # all that it was ever given
    Column("balance_nanodollars", BigInteger),  # null for a key that is not prepaid
    Column("models", JSON(none_as_null=True)),  # the ids that it may use; null is all
    Column("expires_at", DateTime),
    Column("monthly_budget_nanodollars", BigInteger),
    Column("changes", BigInteger, nullable=False, server_default="0"),  # workers watch it
)

# The credits that came with an idempotency key.
credits = Table(
    "credits",
    metadata,
    Column("key_id", String(16), primary_key=True),
    Column("idempotency_key", String, primary_key=True),
    Column("nanodollars", BigInteger, nullable=False),
)

prefix_blocks = Table(
    "prefix_blocks",
    metadata,
    Column("hash", LargeBinary(16), primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),  # seconds since the epoch
)

fingerprints = Table(
    "fingerprints",
    metadata,
    Column("request_id", String, primary_key=True),
    Column("key_id", String(16), nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
)

# The latest request that had each landmark.
landmarks = Table(
    "landmarks",
    metadata,
    Column("hash", BigInteger, primary_key=True, autoincrement=False),
    Column("request_id", String, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

stored_records = Table(
    "stored_records",
    metadata,
    Column("name", String, primary_key=True),
    Column("key_id", String(16), nullable=False, index=True),
    Column("expires_at", Double, nullable=False, index=True),
    Column("size", BigInteger, nullable=False),  # what it is charged to its key's bound
    Column("data", LargeBinary, nullable=False),  # a nonce, and then AES-GCM's output
)

engine_slots = Table(
    "engine_slots",
    metadata,
    Column("engine", String, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("owner", String, nullable=False),  # whose prompt it surely has; empty if that is not known
    Column("request_id", String, nullable=False),  # of the last call that had it
    Column("busy_until", DateTime, nullable=False),
)

COUNTS = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "billed_tokens")
FIGURES = (*COUNTS, "cost_nanodollars", "saved_nanodollars")
LOSSES = ("lost_tokens", "lost_nanodollars")
_HELD = text("held_until IS NOT NULL")

usage_log = Table(
    "usage_log",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", DateTime, nullable=False, index=True),
    Column("key_id", String(16), nullable=False),
    Column("model", String, nullable=False),
    Column("endpoint", String, nullable=False),
    Column("outcome", String, nullable=False),
    *(Column(name, BigInteger, nullable=False, server_default="0") for name in (*COUNTS, "cost_nanodollars")),
    Column("engine_prompt_tokens", BigInteger),
    Column("engine_cached_tokens", BigInteger),
    Column("request_id", String, index=True, unique=True),
    Column("saved_nanodollars", BigInteger),
    Column("held_nanodollars", BigInteger),  # null for a key with no balance and no budget
    Column("held_until", DateTime),
    # The engine's prompt tokens less ours; null if they were not compared.
    Column("drift_tokens", BigInteger),
    Column("stalled_at", DateTime),  # set while the call has spent its hold, and waits for more
    Column("miss_cause", String),
    Column("miss_place", String),
    *(Column(name, BigInteger) for name in LOSSES),  # null if the call was not compared
    Index("ix_usage_log_key_id_time", "key_id", "time"),
    Index("ix_usage_log_key_id_model_time", "key_id", "model", "time"),
    Index("ix_usage_log_holds", "key_id", "held_until", sqlite_where=_HELD, postgresql_where=_HELD),
)

# The log's sums. Triggers keep them, so they are right whoever changes the log.
usage_days = Table(
    "usage_days",
    metadata,
    Column("key_id", String(16), primary_key=True),
    *(Column(name, String, primary_key=True) for name in ("date", "model", "outcome")),
    Column("miss_cause", String, primary_key=True),  # empty for none
    Column("miss_place", String),  # of the last row that was added with one
    *(Column(name, BigInteger, nullable=False) for name in ("requests", *FIGURES, "drift_tokens", *LOSSES)),
)
