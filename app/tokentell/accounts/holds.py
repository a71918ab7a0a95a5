"""What running calls hold of their keys' balances.

A hold lies in its call's row, and counts for a short time that its worker keeps renewing. So that of a dead
worker runs out. Just after an outage or a step of the clock, no hold's time can be trusted, and all count.
"""

import threading
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from tokentell.accounts.database import Database, Transaction
from tokentell.accounts.periodic import repeat
from tokentell.accounts.statements import run
from tokentell.accounts.tables import usage_log

HOLD = timedelta(seconds=30)
RENEWAL_SECONDS = 10

_DOUBT_SECONDS = RENEWAL_SECONDS + 2  # every live hold has been renewed by then
_STEP = timedelta(seconds=5)  # a smaller one does no harm

_row = usage_log.c
_HELD = select(func.sum(_row.held_nanodollars), func.count() - func.count(_row.stalled_at)).where(
    _row.key_id == bindparam("key"),
    _row.held_until > bindparam("earliest"),
    _row.held_until < bindparam("latest"),
    _row.request_id != bindparam("but"),
)


class Held(NamedTuple):
    nanodollars: int = 0
    may_be_freed: bool = False  # one of these calls has not spent its hold


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._own: set[str] = set()
        self._renewing = threading.Lock()  # taken for good by the thread that starts the renewals
        self._clock_origin = _origin(datetime.now(UTC).replace(tzinfo=None))
        self._stepped_at = float("-inf")

    def of_key(self, transaction: Transaction, key_id: str, *, but: str = "") -> Held:
        """What a key's calls hold, but for the one with this request id."""
        earliest, latest = self._counting(transaction.now)
        ((nanodollars, going),) = run(
            transaction.connection, _HELD, {"key": key_id, "earliest": earliest, "latest": latest, "but": but}
        )
        return Held(int(nanodollars or 0), going > 0)

    def keep(self, request_id: str) -> None:
        self._own.add(request_id)
        if self._renewing.acquire(blocking=False):
            repeat(self.renew, RENEWAL_SECONDS)

    def let_go(self, request_id: str) -> None:
        self._own.discard(request_id)

    def renew(self) -> None:
        """Renew this worker's holds, and clear those that have run out, so that no doubt revives them."""
        if own := list(self._own):
            with self._database.writing("holds", durable=False) as (connection, now):
                running = update(usage_log).where(_row.request_id.in_(own), _row.outcome == "unfinished")
                connection.execute(running, {"held_until": now + HOLD})
                earliest, latest = self._counting(now)
                lapsed = _row.held_until.is_not(None) & ~_row.held_until.between(earliest, latest)
                connection.execute(update(usage_log).where(lapsed), {"held_until": None})

    def _counting(self, now: datetime) -> tuple[datetime, datetime]:
        """The times between which a hold that counts ends."""
        origin, moment = _origin(now), time.monotonic()
        if abs(origin - self._clock_origin) > _STEP:
            self._clock_origin, self._stepped_at = origin, moment
        if moment - max(self._stepped_at, self._database.failed_at) < _DOUBT_SECONDS:
            return datetime.min, datetime.max
        return now, now + HOLD + _STEP


def _origin(now: datetime) -> datetime:
    """What a clock read when the monotonic one began. It changes only when that clock is stepped."""
    return now - timedelta(seconds=time.monotonic())
