"""The fingerprints of recent generations, each for its own key alone."""

import time

import msgspec
from sqlalchemy import delete, insert, select

from tokentell.accounts.database import Database
from tokentell.accounts.tables import fingerprints
from tokentell.caching.fingerprint import Fingerprint

_PRUNING_SECONDS = 60


class RecentRequests:
    def __init__(self, database: Database, lifetime_seconds: int) -> None:
        self._database, self._lifetime = database, lifetime_seconds
        self._next_pruning = 0.0

    def keep(self, request_id: str, key_id: str, fingerprint: Fingerprint) -> None:
        now = time.time()
        row = {"request_id": request_id, "key_id": key_id, "expires_at": now + self._lifetime}
        with self._database.writing(request_id, durable=False) as (connection, _):
            connection.execute(insert(fingerprints), row | {"data": msgspec.msgpack.encode(fingerprint)})
        if now >= self._next_pruning:
            self._next_pruning = now + _PRUNING_SECONDS
            with self._database.writing("pruning", durable=False) as (connection, _):
                connection.execute(delete(fingerprints).where(fingerprints.c.expires_at <= now))

    def find(self, request_id: str, key_id: str) -> Fingerprint | None:
        row = fingerprints.c
        query = select(row.data).where(
            row.request_id == request_id, row.key_id == key_id, row.expires_at > time.time()
        )
        with self._database.reading() as connection:
            data = connection.scalar(query)
        return None if data is None else msgspec.msgpack.decode(data, type=Fingerprint)
