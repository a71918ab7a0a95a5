"""The blocks that were recently sent, in the database that all workers share."""

import time
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from tokentell.accounts.database import Database
from tokentell.accounts.tables import prefix_blocks

_BATCH = 500  # hashes to a statement


class PrefixIndex:
    def __init__(self, database: Database, lifetime_seconds: int, most_blocks: int) -> None:
        self._database, self._lifetime, self._most_blocks = database, lifetime_seconds, most_blocks
        self._until_pruning = 0

    def known_blocks(self, hashes: list[bytes]) -> int:
        """How many of a prompt's leading blocks were recently sent."""
        known: set[bytes] = set()
        with self._database.transaction(durable=False) as connection:
            for batch in _batches(hashes):
                query = select(prefix_blocks.c.hash).where(batch, prefix_blocks.c.expires_at > time.time())
                known.update(connection.scalars(query))
        return len(list(takewhile(known.__contains__, hashes)))

    def record(self, hashes: list[bytes]) -> None:
        """They are known for a lifetime from now."""
        now = time.time()
        with self._database.transaction(durable=False) as connection:
            for batch in _batches(hashes):
                connection.execute(delete(prefix_blocks).where(batch))
            # A prompt's end expires a moment before its start, which is of use without it.
            expiries = (
                {"hash": h, "expires_at": now + self._lifetime - n / 1e6} for n, h in enumerate(hashes)
            )
            connection.execute(insert(prefix_blocks), list(expiries))
            self._until_pruning -= len(hashes)
            if self._until_pruning < 0:
                self._prune(connection, now)

    def _prune(self, connection: Connection, now: float) -> None:
        """A worker adds at most a hundredth of the limit between prunings."""
        self._until_pruning = self._most_blocks // 100
        expiry = prefix_blocks.c.expires_at
        first_surplus = connection.scalar(
            select(expiry).order_by(expiry.desc()).offset(self._most_blocks).limit(1)
        )
        connection.execute(delete(prefix_blocks).where(expiry <= max(now, first_surplus or 0)))


def _batches(hashes: list[bytes]) -> list[ColumnElement[bool]]:
    return [
        prefix_blocks.c.hash.in_(hashes[start : start + _BATCH]) for start in range(0, len(hashes), _BATCH)
    ]
