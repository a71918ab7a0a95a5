"""Records in the database that only the API key which wrote them can read."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from tokentell.accounts.database import Database
from tokentell.accounts.identity import Identity
from tokentell.accounts.periodic import repeat
from tokentell.accounts.tables import stored_records
from tokentell.admission import current_ticket
from tokentell.limits import RESOLVED

_NONCE_BYTES = 12
_ROW_BYTES = 500  # what a row takes beside its data, from above
_BATCH = 500  # names to a statement
_PRUNING_SECONDS = 60

_row = stored_records.c


class EncryptedStore:
    """Named records, each kept for a lifetime from its last use, within a bound of bytes for each key.

    The secret is derived from the key itself, which the database does not have.
    """

    def __init__(self, database: Database, lifetime_seconds: int, most_bytes: int) -> None:
        """With no bytes it is switched off: nothing is kept, and nothing that was kept is found."""
        self._database, self._lifetime, self._most_bytes = database, lifetime_seconds, most_bytes
        self._until_eviction: defaultdict[str, int] = defaultdict(int)  # in bytes, by key

    @property
    def is_on(self) -> bool:
        return self._most_bytes > 0

    def get(self, owner: Identity, names: Collection[str]) -> dict[str, bytes]:
        """Those of the records that are there."""
        found: dict[str, bytes] = {}
        if not (names and self.is_on and self._database.exists()):
            return found
        cipher, ticket, batches = _cipher(owner), current_ticket.get(), list(_batches(owner, names))
        with ticket.waiting(), self._database.reading() as connection:
            sizes = (select(func.sum(_row.size - _ROW_BYTES)).where(is_named) for is_named in batches)
            size = sum(int(connection.scalar(query) or 0) for query in sizes)
        RESOLVED.check(size)
        ticket.grow(size)  # between the reads, since it may wait, and other keys need the connection
        with self._database.reading() as connection:
            for is_named in batches:
                for name, data in connection.execute(select(_row.name, _row.data).where(is_named)):
                    with suppress(InvalidTag):  # a row that was altered is as good as gone
                        found[name] = cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], name.encode())
        return found

    def put(self, owner: Identity, records: Mapping[str, bytes], used: Collection[str]) -> bool:
        """Add records and renew those that were `used`. Gives false if the new ones alone pass the bound."""
        if (size := sum(len(data) + _ROW_BYTES for data in records.values())) > self._most_bytes:
            return False
        self._database.fail_fast()
        cipher, expiry, rows = _cipher(owner), time.time() + self._lifetime, []
        for name, data in records.items():
            nonce = secrets.token_bytes(_NONCE_BYTES)
            row = {"name": name, "key_id": owner.key_id, "expires_at": expiry, "size": len(data) + _ROW_BYTES}
            rows.append(row | {"data": nonce + cipher.encrypt(nonce, data, name.encode())})
        with self._database.writing(_subject(owner), durable=False) as (connection, _):
            for is_named in _batches(owner, used):  # they would make room before the new ones do
                connection.execute(update(stored_records).where(is_named), {"expires_at": expiry - 1e-3})
            connection.execute(insert(stored_records), rows)
            self._evict_when_due(connection, owner.key_id, size)
        return True

    def delete(self, owner: Identity, names: Collection[str]) -> bool:
        """Delete records, and tell whether any was there."""
        if not self._database.exists():
            return False
        with self._database.writing(_subject(owner)) as (connection, _):
            deletions = [delete(stored_records).where(is_named) for is_named in _batches(owner, names)]
            return sum(connection.execute(deletion).rowcount for deletion in deletions) > 0

    def prune(self) -> None:
        """Delete what has expired. It is already out of reach."""
        if not self._database.exists():
            return
        expired = select(_row.name).where(_row.expires_at <= time.time())
        with self._database.writing("pruning", durable=False) as (connection, _):
            # Waiting for a record that is being renewed could be a deadlock.
            connection.execute(
                delete(stored_records).where(_row.name.in_(expired.with_for_update(skip_locked=True)))
            )

    def keep_pruning(self) -> None:
        repeat(self.prune, _PRUNING_SECONDS)

    def _evict_when_due(self, connection: Connection, key_id: str, added: int) -> None:
        """Drop a key's least recently used records. A worker adds a hundredth of the bound in between."""
        self._until_eviction[key_id] -= added
        if self._until_eviction[key_id] >= 0:
            return
        self._until_eviction[key_id] = self._most_bytes // 100
        total = func.sum(_row.size).over(order_by=(_row.expires_at.desc(), _row.name)).label("total")
        own = select(_row.name, total).where(_row.key_id == key_id).subquery()
        surplus = select(own.c.name).where(own.c.total > self._most_bytes)
        connection.execute(delete(stored_records).where(_row.name.in_(surplus)))


def _cipher(owner: Identity) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, salt=None, info=b"tokentell stored records").derive(owner.key.encode()))


def _subject(owner: Identity) -> str:
    return f"the records of {owner.key_id}"


def _batches(owner: Identity, names: Collection[str]) -> Iterator[ColumnElement[bool]]:
    """Conditions that together select these records, if they are the owner's and have not expired."""
    listed, is_live = list(names), (_row.key_id == owner.key_id) & (_row.expires_at > time.time())
    for start in range(0, len(listed), _BATCH):
        yield _row.name.in_(listed[start : start + _BATCH]) & is_live
