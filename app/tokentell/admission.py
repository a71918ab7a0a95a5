"""Sharing a worker's threads and memory between keys, so that no key's requests can hurt another's.

Each is a `Budget`, and each request has a `Ticket` for what it has taken from them. One rule makes a budget
fair: a key may not have more than is left for the others. Of 12 units, a first key gets at most 6, a second
then 3, and a newcomer still finds room.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tokentell.errors import Overloaded, RateLimited

THREADS = 1536
BODY_BYTES = 256 << 20  # for bodies, from when they are read until nothing needs them
WORK_BYTES = 1000 << 20  # for parsing, rendering and encoding them
SMALL_BODY = 16_000  # bytes; these have a lane of their own, so that they never wait for a large one
SMALL_LANE = 32  # how many of them are worked on at once
LARGE_LANE = 4  # and of the others; more would only take the interpreter from each other, and from small ones
OWN_WAIT, OTHERS_WAIT = 5, 15  # the most seconds that a request waits behind its own key's, and any other's

_WORK_FACTOR, _MOST_WORK = 128, 800 << 20  # what the hardest bodies take: for each byte, and in all
_LIGHT_WORK = WORK_BYTES // 10  # a request that has no more gives it back while it waits
_RETRY_SECONDS = 5


@dataclass(eq=False)
class _Claim:
    key_id: str
    amount: int
    granted: threading.Event = field(default_factory=threading.Event)


class Budget:
    """An amount that keys share. Those that wait for it take turns. Threads can share it."""

    def __init__(self, capacity: int, what: str) -> None:
        self.capacity, self._what = capacity, what
        self._used, self._by_key = 0, Counter[str]()
        self._waiting: list[_Claim] = []
        self._lock = threading.Lock()

    def take(self, key_id: str, amount: int, own_wait: float = 0, others_wait: float = 0) -> None:
        """Take an amount, or raise `RateLimited` if the key's own are in the way, and else `Overloaded`."""
        with self._lock:
            if self._try(key_id, amount):
                return
            self._waiting.append(claim := _Claim(key_id, amount))
        if not (claim.granted.wait(own_wait) or self._is_behind_own(claim)):
            claim.granted.wait(others_wait - own_wait)
        with self._lock:
            if claim.granted.is_set():
                return
            is_own = self._is_behind_own(claim)
            self._waiting.remove(claim)
            self._grant()
        if is_own:
            raise RateLimited(
                f"this key has its whole share of {self._what}; send fewer at once", _RETRY_SECONDS
            )
        raise Overloaded(f"the service is short of {self._what} just now")

    def give_back(self, key_id: str, amount: int) -> None:
        with self._lock:
            self._used -= amount
            self._by_key[key_id] -= amount
            if self._waiting:
                self._waiting.sort(key=lambda claim: claim.key_id == key_id)  # it has just had its turn
                self._grant()

    def _grant(self) -> None:
        for claim in self._waiting:
            if self._try(claim.key_id, claim.amount):
                claim.granted.set()
        self._waiting = [claim for claim in self._waiting if not claim.granted.is_set()]

    def _try(self, key_id: str, amount: int) -> bool:
        """A key that has some takes no more while one that has none waits, or a large claim would starve."""
        has = self._by_key[key_id]
        is_ahead = has and any(not self._by_key[claim.key_id] for claim in self._waiting)
        if fits := not is_ahead and has + amount <= self.capacity - self._used:
            self._used += amount
            self._by_key[key_id] += amount
        return fits

    def _is_behind_own(self, claim: _Claim) -> bool:
        first = next((other for other in tuple(self._waiting) if other.key_id == claim.key_id), claim)
        return self._by_key[claim.key_id] > 0 or first is not claim


class Admission:
    """One worker's budgets."""

    def __init__(self) -> None:
        self.generations, self.others = Budget(0, "open generations"), Budget(0, "open requests")
        self.bodies, self.work = Budget(BODY_BYTES, "memory"), Budget(WORK_BYTES, "memory")
        self.small_lane, self.large_lane = (
            Budget(SMALL_LANE, "the processor"),
            Budget(LARGE_LANE, "the processor"),
        )
        self.fit_to(THREADS)

    def fit_to(self, threads: int) -> int:
        """Divide the worker's threads, and return how many are spare: a twelfth, for probes and refusals."""
        self.generations.capacity, self.others.capacity = max(threads // 3, 1), max(threads * 7 // 12, 1)
        return threads - self.generations.capacity - self.others.capacity

    def admit(self, key_id: str, *, is_generation: bool) -> "Ticket":
        """A request never waits for a thread, since it would wait in one."""
        threads = self.generations if is_generation else self.others
        threads.take(key_id, 1)
        return Ticket(self, key_id, {threads: 1})


class Ticket:
    """What one request has taken. Outside the service it has no `admission`, and takes nothing."""

    def __init__(self, admission: Admission | None, key_id: str, taken: dict[Budget, int]) -> None:
        self._admission, self._key_id, self._taken = admission, key_id, taken
        self._waited = 0.0
        self.size = 0  # of its body, with all that the body has brought in

    def hold(self, size: int) -> None:
        """Have room to keep this many bytes, in place of what it had."""
        if self._admission:
            self._set(self._admission.bodies, min(size, BODY_BYTES // 2) if size > SMALL_BODY else 0)

    def keep_only(self, size: int) -> None:
        """Give back the room for all but this many bytes. It never waits."""
        self.hold(min(size, self.size))

    def grow(self, more: int) -> None:
        """Have room to keep and to work on this many bytes more. Call it before they are parsed."""
        if not self._admission:
            return
        self.size += more
        self.hold(self.size)
        self.rest()  # or two that grow would wait for each other
        if self.size > SMALL_BODY:
            self._set(self._admission.work, min(self.size * _WORK_FACTOR, _MOST_WORK))
        self._set(self._admission.large_lane if self.size > SMALL_BODY else self._admission.small_lane, 1)

    def rest(self) -> None:
        """Give back the room to work in."""
        if self._admission:
            for budget in self._admission.work, self._admission.small_lane, self._admission.large_lane:
                self._set(budget, 0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let others work while this request waits for something slow. A heavy one keeps its memory."""
        held = {}
        if admission := self._admission:
            light = [admission.work] if self._taken.get(admission.work, 0) <= _LIGHT_WORK else []
            held = {b: self._taken.get(b, 0) for b in (*light, admission.small_lane, admission.large_lane)}
        for budget in held:
            self._set(budget, 0)
        try:
            yield
        finally:
            for budget, amount in held.items():
                self._set(budget, amount)

    @contextmanager
    def using(self, budget: Budget) -> Iterator[None]:
        """Have one unit of some other budget for a while."""
        with self.waiting():
            budget.take(self._key_id, 1, OTHERS_WAIT, OTHERS_WAIT)
            try:
                yield
            finally:
                budget.give_back(self._key_id, 1)

    def close(self) -> None:
        while self._taken:
            budget, amount = self._taken.popitem()
            budget.give_back(self._key_id, amount)

    def _set(self, budget: Budget, amount: int) -> None:
        more = amount - self._taken.get(budget, 0)
        if more < 0:
            budget.give_back(self._key_id, -more)
        elif more:
            began = time.monotonic()
            try:
                budget.take(self._key_id, more, OWN_WAIT - self._waited, OTHERS_WAIT - self._waited)
            finally:
                self._waited += time.monotonic() - began
        if more:
            self._taken[budget] = amount


current_ticket = ContextVar("current_ticket", default=Ticket(None, "", {}))  # noqa: B039 (it never changes)
