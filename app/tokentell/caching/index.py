"""The index of the blocks that were recently sent."""

import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

from sqlalchemy import Connection, bindparam, delete, insert, select

from tokentell.accounts.database import Database
from tokentell.accounts.tables import prefix_blocks

_BATCH = 500  # hashes to a statement

_block = prefix_blocks.c
_IS_AMONG = _block.hash.in_(bindparam("hashes", expanding=True))
_KNOWN = select(_block.hash).where(_IS_AMONG, _block.expires_at > bindparam("now"))
_FORGET, _ADD = delete(prefix_blocks).where(_IS_AMONG), insert(prefix_blocks)


class BlockIndex:
    def __init__(self, database: Database, lifetime_seconds: int, most_blocks: int) -> None:
        self._database, self._lifetime, self._most_blocks = database, lifetime_seconds, most_blocks
        self._until_pruning = 0

    def known_blocks(self, hashes: Sequence[bytes]) -> int:
        """How many of a prompt's leading blocks were recently sent."""
        if not (hashes and self._database.exists()):
            return 0
        with self._database.reading() as connection:
            return _known_blocks(connection, hashes)

    def record(self, connection: Connection, hashes: Sequence[bytes]) -> int:
        """Make a prompt's blocks known for a lifetime from now, and give how many already were."""
        known, expiry = _known_blocks(connection, hashes), time.time() + self._lifetime
        for batch in _batches(hashes):
            connection.execute(_FORGET, {"hashes": batch})
        if hashes:
            # A prompt's end expires a moment before its start, which is of use without it.
            connection.execute(
                _ADD, [{"hash": h, "expires_at": expiry - n / 1e6} for n, h in enumerate(hashes)]
            )
        self._until_pruning -= len(hashes)
        return known

    def prune_when_due(self) -> None:
        """Drop expired and surplus blocks. A worker adds at most a hundredth of the limit in between."""
        if self._until_pruning >= 0:
            return
        self._until_pruning = self._most_blocks // 100
        with self._database.reading() as connection:
            newest_first = select(_block.expires_at).order_by(_block.expires_at.desc())
            first_surplus = connection.scalar(newest_first.offset(self._most_blocks).limit(1))
        surplus = select(_block.hash).where(_block.expires_at <= max(time.time(), first_surplus or 0))
        with self._database.writing("pruning", durable=False) as (connection, _):
            # Waiting for a block that is being renewed could be a deadlock.
            connection.execute(
                delete(prefix_blocks).where(_block.hash.in_(surplus.with_for_update(skip_locked=True)))
            )


def _known_blocks(connection: Connection, hashes: Sequence[bytes]) -> int:
    known: set[bytes] = set()
    for batch in _batches(hashes):
        known.update(connection.scalars(_KNOWN, {"hashes": batch, "now": time.time()}))
    return len(list(takewhile(known.__contains__, hashes)))


def _batches(hashes: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    return (hashes[start : start + _BATCH] for start in range(0, len(hashes), _BATCH))
