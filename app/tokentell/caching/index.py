"""The index of the blocks that were recently sent."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, select, text

from tokentell.accounts.database import Database
from tokentell.accounts.statements import run
from tokentell.accounts.tables import prefix_blocks

_FIRST_BATCH, _BATCH = 8, 500  # hashes to a statement

_block = prefix_blocks.c
_IS_KNOWN = _block.hash.in_(bindparam("hashes", expanding=True)) & (_block.expires_at > bindparam("now"))
_FIND = select(_block.hash, _block.expires_at).where(_IS_KNOWN)
_WRITE = text(
    "INSERT INTO prefix_blocks (hash, expires_at) VALUES (:hash, :expiry)"
    " ON CONFLICT (hash) DO UPDATE SET expires_at = excluded.expires_at"
)


class BlockIndex:
    """A block's hash covers the whole start before it, so a prompt is known as far as its last known block.

    Each block expires a moment before the one before it, which is of use without it.
    """

    def __init__(self, database: Database, lifetime_seconds: int, most_blocks: int) -> None:
        self._database, self._lifetime, self._most_blocks = database, lifetime_seconds, most_blocks
        self._until_pruning = 0

    def known_blocks(self, hashes: Sequence[bytes]) -> int:
        """How many of a prompt's leading blocks were recently sent."""
        if not (hashes and self._database.exists()):
            return 0
        with self._database.reading() as connection:
            return _last_known(connection, hashes)[0]

    def record(self, connection: Connection, hashes: Sequence[bytes]) -> int:
        """Make a prompt's blocks known for a lifetime from now, and give how many already were.

        Within a hundredth of a lifetime of their last renewal, the known blocks are left alone and the
        new ones expire with them. So most of an agent's turns write only their own blocks.
        """
        (known, expiry), full = _last_known(connection, hashes), time.time() + self._lifetime
        written, expiry = (hashes[known:], expiry) if full - expiry < self._lifetime / 100 else (hashes, full)
        if written:
            run(
                connection,
                _WRITE,
                *({"hash": h, "expiry": expiry - n / 1e6} for n, h in enumerate(written, 1)),
            )
        self._until_pruning -= len(hashes) - known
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


def _last_known(connection: Connection, hashes: Sequence[bytes]) -> tuple[int, float]:
    """The number of blocks up to the last known one, and its expiry. It is usually near the end."""
    end, size = len(hashes), _FIRST_BATCH
    while end:
        start = max(end - size, 0)
        found = run(connection, _FIND, {"hashes": list(hashes[start:end]), "now": time.time()})
        expiries = {row[0]: row[1] for row in found}
        for known in range(end, start, -1) if expiries else ():
            if expiry := expiries.get(hashes[known - 1]):
                return known, expiry
        end, size = start, _BATCH
    return 0, 0
