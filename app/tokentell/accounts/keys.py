"""Managing API keys, for the command and for /admin alike.

Only their hashes are stored; a key is too random to need a slow hash or a salt.
"""

import secrets
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Unpack

from sqlalchemy import ColumnElement, Connection, insert, select, update

from tokentell.accounts.account import month_of, spent_since
from tokentell.accounts.database import Database
from tokentell.accounts.identity import key_id, sha256_of
from tokentell.accounts.ledger import Ledger
from tokentell.accounts.policy import Policy
from tokentell.accounts.prices import dollars, money
from tokentell.accounts.tables import api_keys, credits
from tokentell.conversation import Json
from tokentell.errors import Conflict, InvalidRequest, UnknownKey

MOST_BALANCE = 10**18  # nano-dollars; well inside 64 bits

_NAMES = "the keys' names"  # a lock
_key = api_keys.c
_WORKS = _key.revoked_at.is_(None)


class KeyRecord(NamedTuple):
    id: str
    name: str
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    models: list[str] | None
    requests_per_minute: int | None
    credit_nanodollars: int | None
    balance_nanodollars: int | None
    monthly_budget_nanodollars: int | None
    spent_this_month_nanodollars: int

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        is_over = self.expires_at and self.expires_at.replace(tzinfo=UTC) <= datetime.now(UTC)
        return "expired" if is_over else "active"

    def as_json(self) -> Json:
        fields: Json = {}
        for name, value in self._asdict().items():
            if name.endswith("_nanodollars"):
                fields |= money(name.removesuffix("_nanodollars"), value)
            else:
                fields[name] = f"{value.isoformat()}Z" if isinstance(value, datetime) else value
        return fields | {"status": self.status}


class KeyService:
    """A key is named by its id, which `find` gives. Nothing about a revoked key can be changed."""

    def __init__(self, database: Database, ledger: Ledger) -> None:
        self._database, self._ledger = database, ledger

    def create(self, name: str, credit: int | None = None, **policy: Unpack[Policy]) -> str:
        key = _new_key()
        row = {"id": key_id(key), "sha256": sha256_of(key), "name": name, **policy}
        row |= {"credit_nanodollars": credit, "balance_nanodollars": credit}
        with self._database.writing(_NAMES) as (connection, now):
            _refuse_taken_name(connection, name)
            connection.execute(insert(api_keys), row | {"created_at": now.replace(microsecond=0)})
        return key

    def change(self, record_id: str, name: str | None = None, **policy: Unpack[Policy]) -> None:
        with self._database.writing(_NAMES) as (connection, _):
            if name is not None and name != connection.scalar(select(_key.name).where(_key.id == record_id)):
                _refuse_taken_name(connection, name, _key.id != record_id)
                _update(connection, record_id, name=name)
            _update(connection, record_id, **policy)

    def credit(self, record_id: str, amount: int, idempotency_key: str | None = None) -> None:
        """Add to a key's balance, or take from it. A credit with a known `idempotency_key` adds nothing."""
        if idempotency_key == "":
            raise InvalidRequest("the idempotency key is empty, so a retry could not be told")
        with self._database.writing(record_id) as transaction:
            connection, account = transaction.connection, self._ledger.account_in(transaction, record_id)
            if idempotency_key and not _is_first_try(connection, record_id, amount, idempotency_key):
                return
            if amount > 0 and connection.scalar(select(_key.revoked_at).where(_key.id == record_id)):
                raise Conflict(f"{record_id} is revoked, so it could not spend the credit")
            if (balance := (account.balance or 0) + amount) < (account.held if amount < 0 else 0):
                free = dollars(max((account.balance or 0) - account.held, 0))
                raise InvalidRequest(f"only ${free:f} can be taken back: the balance, less what calls hold")
            if balance > MOST_BALANCE:
                raise InvalidRequest(f"a balance is at most ${dollars(MOST_BALANCE):,f}")
            values = {"credit_nanodollars": (account.credit or 0) + amount, "balance_nanodollars": balance}
            connection.execute(update(api_keys).where(_key.id == record_id), values)

    def rotate(self, record_id: str) -> str:
        """Replace a key with a new one that has the same id, and so its policy, balance and log."""
        key = _new_key()
        with self._database.writing(record_id) as (connection, _):
            _update(connection, record_id, sha256=sha256_of(key))
        return key

    def revoke(self, record_id: str) -> None:
        with self._database.writing(record_id) as (connection, now):
            values = {"revoked_at": now.replace(microsecond=0), "changes": _key.changes + 1}
            connection.execute(update(api_keys).where(_key.id == record_id, _WORKS).values(values))

    def records(self, *conditions: ColumnElement[bool]) -> list[KeyRecord]:
        if not self._database.exists():
            return []
        with self._database.reading() as connection:
            spent = spent_since(_key.id, month_of(self._database.now(connection)))
            query = select(*(_key[name] for name in KeyRecord._fields[:-1]), spent).where(*conditions)
            return [KeyRecord(*row) for row in connection.execute(query.order_by(_key.created_at, _key.name))]

    def find(self, handle: str) -> KeyRecord:
        """The one key that `handle` stands for: as a key or an id, and else as a name, if it works."""
        found: Sequence[KeyRecord] = []
        if (handle := handle.strip()) and "\0" not in handle:
            found = self.records((_key.id == handle) | (_key.sha256 == sha256_of(handle)))
            named = [] if found else [own for own in self.records() if _folded(own.name) == _folded(handle)]
            named = [own for own in named if not own.revoked_at] or named
            found = found or [own for own in named if own.name == handle] or named
        if not found:
            raise UnknownKey("no stored key has that id or name")
        if len(found) > 1:
            ids = ", ".join(record.id for record in found)
            raise Conflict(f"{len(found)} keys have that name; give one's id: {ids}")
        return found[0]


def _new_key() -> str:
    return f"tt_{secrets.token_hex(24)}"


def _folded(name: str) -> str:
    """A name as people compare it: without letter case, or differences of Unicode's spelling."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _refuse_taken_name(connection: Connection, name: str, *others: ColumnElement[bool]) -> None:
    for record_id, taken in connection.execute(select(_key.id, _key.name).where(_WORKS, *others)).all():
        if name and _folded(taken) == _folded(name):
            raise Conflict(f"the key {record_id} has that name; choose another, or rotate or revoke that key")


def _update(connection: Connection, record_id: str, **values: Any) -> None:
    change = update(api_keys).where(_key.id == record_id, _WORKS).values(changes=_key.changes + 1, **values)
    if not connection.execute(change).rowcount:
        raise Conflict(f"{record_id} is revoked, and cannot be changed")


def _is_first_try(connection: Connection, record_id: str, amount: int, idempotency_key: str) -> bool:
    """Put a credit on record, and tell whether it is new."""
    row = {"key_id": record_id, "idempotency_key": idempotency_key}
    if (earlier := connection.scalar(select(credits.c.nanodollars).filter_by(**row))) is None:
        connection.execute(insert(credits), row | {"nanodollars": amount})
    elif earlier != amount:
        raise Conflict(f"that idempotency key was used for a credit of ${dollars(earlier):f}; give a new one")
    return earlier is None
