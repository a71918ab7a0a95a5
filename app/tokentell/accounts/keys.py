"""API keys. Only their hashes are stored; a key is too random to need a slow hash or a salt."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from cachetools.func import ttl_cache
from sqlalchemy import Row, Select, func, insert, select, update

from tokentell.accounts.database import Database
from tokentell.accounts.periodic import repeat
from tokentell.accounts.tables import api_keys
from tokentell.errors import DatabaseUnavailable

RECHECK_SECONDS = 2  # how long a revoked key can go on working

_ID_LENGTH = 16
_WORKS = api_keys.c.revoked_at.is_(None)
_EDITION = select(func.count(), func.count(api_keys.c.revoked_at))


class KeyRecord(NamedTuple):
    id: str
    name: str
    created_at: datetime
    revoked_at: datetime | None
    requests_per_minute: int | None
    credit_nanodollars: int | None
    balance_nanodollars: int | None


class Identity(NamedTuple):
    """A key that works, with its id."""

    key: str
    key_id: str


class KeyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, credit: int | None = None, requests_per_minute: int | None = None) -> str:
        key = f"tt_{secrets.token_hex(24)}"
        with self._database.writing(key_id(key)) as transaction:
            created_at = transaction.now.replace(microsecond=0)
            record = KeyRecord(key_id(key), name, created_at, None, requests_per_minute, credit, credit)
            transaction.connection.execute(insert(api_keys), {**record._asdict(), "sha256": _sha256(key)})
        return key

    def records(self) -> list[KeyRecord]:
        query = select(*(api_keys.c[name] for name in KeyRecord._fields)).order_by(api_keys.c.created_at)
        return [KeyRecord(*row) for row in self._read(query)]

    def matching(self, handle: str) -> list[str]:
        """Return the ids of the keys that `handle` stands for.

        It is tried as a key or an id, and then as a name, with working keys preferred.
        """
        records = self.records()
        exact = [record.id for record in records if record.id in (handle, key_id(handle))]
        named = [record for record in records if handle and handle == record.name]
        return exact or [record.id for record in named if not record.revoked_at] or [r.id for r in named]

    def revoke(self, record_id: str) -> None:
        with self._database.writing(record_id) as transaction:
            revocation = update(api_keys).where(api_keys.c.id == record_id, _WORKS)
            transaction.connection.execute(revocation, {"revoked_at": transaction.now.replace(microsecond=0)})

    def is_active(self, sha256: str) -> bool:
        return bool(self._read(select(api_keys.c.id).where(api_keys.c.sha256 == sha256, _WORKS)))

    def active(self) -> set[str]:
        """The hashes of the keys that are not revoked."""
        return {sha256 for (sha256,) in self._read(select(api_keys.c.sha256).where(_WORKS))}

    def edition(self) -> object:
        """Return a value that changes when a key is made or revoked. Neither is ever undone."""
        return self._read(_EDITION)

    def _read(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        if not self._database.exists():
            return []
        with self._database.reading() as connection:
            return connection.execute(query).all()


class KeyChecker:
    """Checks callers' keys against the environment's and the stored ones, mostly from memory."""

    def __init__(self, store: KeyStore, environment_keys: Iterable[str] = ()) -> None:
        self._store, self._edition = store, object()
        self._known = self._environment = set(map(_sha256, environment_keys))
        self._is_stored = ttl_cache(maxsize=10_000, ttl=RECHECK_SECONDS)(store.is_active)

    def identify(self, *offered: str) -> Identity | None:
        """Return the first offered key that works, or None. An outage is raised only if none is known to."""
        outage = None
        for key in offered:
            sha256 = _sha256(key)
            try:
                if sha256 in self._known or self._is_stored(sha256):
                    return Identity(key, sha256[:_ID_LENGTH])
            except DatabaseUnavailable as error:
                outage = error
        if outage:
            raise outage
        return None

    def follow_store(self) -> None:
        """Keep a copy of the working keys, so that counts never wait for the database or fail with it."""
        repeat(self._refresh, RECHECK_SECONDS / 2)

    def _refresh(self) -> None:
        if (edition := self._store.edition()) != self._edition:
            self._known, self._edition = self._environment | self._store.active(), edition


def key_id(key: str) -> str:
    return _sha256(key)[:_ID_LENGTH]


def _sha256(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
