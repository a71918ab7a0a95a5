"""Telling whose key a caller has."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cachetools.func import ttl_cache
from sqlalchemy import Executable, bindparam, func, select

from tokentell.accounts.database import Database
from tokentell.accounts.periodic import repeat
from tokentell.accounts.statements import run
from tokentell.accounts.tables import api_keys
from tokentell.errors import DatabaseUnavailable, KeyExpired, TokentellError

RECHECK_SECONDS = 2  # how long a change to a key can take to reach a worker

_ID_LENGTH = 16
_key = api_keys.c
_GRANTS = select(_key.sha256, _key.id, _key.models, _key.expires_at).where(_key.revoked_at.is_(None))
_GRANT = _GRANTS.where(_key.sha256 == bindparam("sha256"))
_HASH = select(_key.sha256).where(_key.id == bindparam("id"))
_EDITION = select(func.count(), func.sum(_key.changes))  # no key is deleted, so it never repeats


class Identity(NamedTuple):
    """A key that works."""

    key: str
    key_id: str  # what its balance and its log are kept under; a rotation keeps it
    cache_id: str  # what its prompts are remembered under; a rotation changes it, as it does their salt
    models: list[str] | None  # None allows all


class _Grant(NamedTuple):
    key_id: str
    models: list[str] | None = None
    expires_at: datetime | None = None


class KeyChecker:
    """Checks callers' keys against the environment's and the stored ones, mostly from memory."""

    def __init__(self, database: Database, environment_keys: Iterable[str] = ()) -> None:
        self._database, self._edition = database, object()
        self._known = self._environment = {sha256_of(key): _Grant(key_id(key)) for key in environment_keys}
        self._stored = ttl_cache(maxsize=10_000, ttl=RECHECK_SECONDS)(self._look_up)

    def identify(self, *offered: str) -> Identity | None:
        """Return the first offered key that works, or None. An expiry or an outage is raised if none does."""
        fault: TokentellError | None = None
        for key in offered:
            sha256 = sha256_of(key)
            try:
                if grant := self._known.get(sha256) or self._stored(sha256):
                    if grant.expires_at and grant.expires_at.replace(tzinfo=UTC) <= datetime.now(UTC):
                        raise KeyExpired(f"This API key expired at {grant.expires_at:%F %R} UTC")
                    return Identity(key, grant.key_id, sha256[:_ID_LENGTH], grant.models)
            except (DatabaseUnavailable, KeyExpired) as error:
                fault = error
        if fault:
            raise fault
        return None

    def cache_id(self, record_id: str) -> str:
        """The `cache_id` that the key with this id has now."""
        rows = self._read(_HASH, id=record_id)
        return str(rows[0][0][:_ID_LENGTH]) if rows else record_id

    def follow_store(self) -> None:
        """Keep a copy of the working keys, so that counts never wait for the database or fail with it."""
        repeat(self._refresh, RECHECK_SECONDS / 2)

    def _refresh(self) -> None:
        if (edition := self._read(_EDITION)) != self._edition:
            stored = {sha256: _Grant(*grant) for sha256, *grant in self._read(_GRANTS)}
            self._known, self._edition = self._environment | stored, edition

    def _look_up(self, sha256: str) -> _Grant | None:
        rows = self._read(_GRANT, sha256=sha256)
        return _Grant(*rows[0][1:]) if rows else None

    def _read(self, query: Executable, **parameters: str) -> Sequence[Sequence[Any]]:
        if not self._database.exists():
            return []
        with self._database.reading() as connection:
            return run(connection, query, parameters)


def key_id(key: str) -> str:
    """The id of a key that was made, and not rotated in."""
    return sha256_of(key)[:_ID_LENGTH]


def sha256_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
