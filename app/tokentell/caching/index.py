"""The blocks that were recently sent, in the database that all workers share."""

import time
from itertools import takewhile

from sqlalchemy import ColumnElement, delete, insert, select

from tokentell.accounts.database import Database
from tokentell.accounts.tables import prefix_blocks

_BATCH = 500  # hashes to a statement


class PrefixIndex:
    def __init__(self, database: Database, lifetime_seconds: int, most_blocks: int) -> None:
        self._database, self._lifetime, self._most_blocks = database, lifetime_seconds, most_blocks
        self._until_pruning = 0

    def known_blocks(self, hashes: list[bytes]) -> int:
        """How many of a prompt's leading blocks were recently sent."""
        if not (hashes and self._database.exists()):
            return 0
        known: set[bytes] = set()
        with self._database.reading() as connection:
            for batch in _batches(hashes):
                query = select(prefix_blocks.c.hash).where(batch, prefix_blocks.c.expires_at > time.time())
                known.update(connection.scalars(query))
        return len(list(takewhile(known.__contains__, hashes)))

    def record(self, hashes: list[bytes]) -> None:
        """They are known for a lifetime from now."""
        now = time.time()
        # Prompts that share any block share the first.
        with self._database.writing(hashes[0].hex(), durable=False) as (connection, _):
            for batch in _batches(hashes):
                connection.execute(delete(prefix_blocks).where(batch))
            # A prompt's end expires a moment before its start, which is of use without it.
            expiries = (
                {"hash": h, "expires_at": now + self._lifetime - n / 1e6} for n, h in enumerate(hashes)
            )
            connection.execute(insert(prefix_blocks), list(expiries))
        self._until_pruning -= len(hashes)
        if self._until_pruning < 0:
            self._prune(now)

    def _prune(self, now: float) -> None:
        """A worker adds at most a hundredth of the limit between prunings."""
        self._until_pruning = self._most_blocks // 100
        block = prefix_blocks.c
        with self._database.reading() as connection:
            newest_first = select(block.expires_at).order_by(block.expires_at.desc())
            first_surplus = connection.scalar(newest_first.offset(self._most_blocks).limit(1))
        surplus = select(block.hash).where(block.expires_at <= max(now, first_surplus or 0))
        with self._database.writing("pruning", durable=False) as (connection, _):
            # Waiting for a block that is being renewed could be a deadlock.
            connection.execute(
                delete(prefix_blocks).where(block.hash.in_(surplus.with_for_update(skip_locked=True)))
            )


def _batches(hashes: list[bytes]) -> list[ColumnElement[bool]]:
    return [
        prefix_blocks.c.hash.in_(hashes[start : start + _BATCH]) for start in range(0, len(hashes), _BATCH)
    ]
