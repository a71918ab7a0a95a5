"""API keys. Only their hashes are stored; a key is too random to need a slow hash or a salt."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from cachetools.func import ttl_cache
from sqlalchemy import func, insert, select, update

from tokentell.accounts.database import Database, now
from tokentell.accounts.tables import api_keys

RECHECK_SECONDS = 2  # how long a revoked key can go on working

_ID_LENGTH = 16


class KeyRecord(NamedTuple):
    id: str
    name: str
    created_at: datetime
    revoked_at: datetime | None


class KeyStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def create(self, name: str) -> str:
        key = f"tt_{secrets.token_hex(24)}"
        row = {"id": key_id(key), "sha256": _sha256(key), "name": name, "created_at": now()}
        with self.database.transaction() as connection:
            connection.execute(insert(api_keys), row)
        return key

    def records(self) -> list[KeyRecord]:
        if not self.database.exists():
            return []
        query = select(*(api_keys.c[name] for name in KeyRecord._fields)).order_by(api_keys.c.created_at)
        with self.database.transaction() as connection:
            return [KeyRecord(*row) for row in connection.execute(query)]

    def matching(self, handle: str) -> list[str]:
        """The id of the key that `handle` is, or is the id of; else those of working keys of that name."""
        records = self.records()
        exact = [record.id for record in records if record.id in (handle, key_id(handle))]
        return exact or [
            record.id for record in records if handle and handle == record.name and not record.revoked_at
        ]

    def revoke(self, record_id: str) -> None:
        revoked_at = func.coalesce(api_keys.c.revoked_at, now())
        with self.database.transaction() as connection:
            connection.execute(
                update(api_keys).where(api_keys.c.id == record_id).values(revoked_at=revoked_at)
            )

    def is_active(self, sha256: str) -> bool:
        if not self.database.exists():  # a stateless deployment never makes one
            return False
        query = select(api_keys.c.id).where(api_keys.c.sha256 == sha256, api_keys.c.revoked_at.is_(None))
        with self.database.transaction() as connection:
            return connection.scalar(query) is not None


class KeyChecker:
    def __init__(self, store: KeyStore, environment_keys: Iterable[str] = ()) -> None:
        self._environment = set(map(_sha256, environment_keys))
        self._is_stored = ttl_cache(maxsize=10_000, ttl=RECHECK_SECONDS)(store.is_active)

    def identify(self, key: str) -> str | None:
        """The id of a key that works."""
        sha256 = _sha256(key)
        return sha256[:_ID_LENGTH] if sha256 in self._environment or self._is_stored(sha256) else None


def key_id(key: str) -> str:
    return _sha256(key)[:_ID_LENGTH]


def _sha256(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
