"""Admitting a call, and settling it. Both hold the key's lock, so they are exact across hosts.

A call has one row in the usage log. While the call runs, its row holds what it could cost, for a short
time that its worker keeps renewing. The row of a dead worker stays unfinished, at no cost.
"""

import logging
import math
import threading
import time
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, func, insert, select, update

from tokentell.accounts.database import Database, Transaction
from tokentell.accounts.periodic import repeat
from tokentell.accounts.prices import Prices, billed_tokens, dollars
from tokentell.accounts.tables import api_keys, usage_log
from tokentell.errors import CannotPay, InvalidRequest, RateLimited
from tokentell.events import Usage

log = logging.getLogger(__name__)

Outcome = Literal["completed", "hung_up", "failed"]

HOLD = timedelta(seconds=30)
MOST_BALANCE = 10**18  # nano-dollars; well inside 64 bits

_RECOVERY_SECONDS = 5
_MINUTE = timedelta(minutes=1)
_key, _row = api_keys.c, usage_log.c
_ACCOUNT = select(_key.requests_per_minute, _key.credit_nanodollars, _key.balance_nanodollars).where(
    _key.id == bindparam("key")
)
_HELD = select(func.sum(_row.held_nanodollars)).where(
    _row.key_id == bindparam("key"), _row.held_until > bindparam("now")
)
_NTH_LATEST = (
    select(_row.time)
    .where(_row.key_id == bindparam("key"), _row.time > bindparam("since"))
    .order_by(_row.time.desc())
    .offset(bindparam("skipped"))
    .limit(1)
)
_UPDATE_KEY = update(api_keys).where(_key.id == bindparam("key"))
_OPEN_ROW = insert(usage_log)
_UPDATE_ROW = update(usage_log).where(_row.request_id == bindparam("request"))
_CLOSE_ROW = _UPDATE_ROW.where(_row.outcome == "unfinished").returning(_row.held_nanodollars)


class Call(NamedTuple):
    """One generation, as it is billed."""

    request_id: str
    key_id: str
    model: str
    endpoint: str
    prices: Prices


class EngineFigures(NamedTuple):
    """What the engine said of a prompt, for the operator."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    drift_tokens: int | None = None


class Account(NamedTuple):
    """A key's rate limit and money, in nano-dollars. A key with no balance is not limited by one."""

    requests_per_minute: int
    credit: int | None
    balance: int | None
    held: int


class Ledger:
    """Keeps each key's balance and rate limit, and writes the usage log."""

    def __init__(self, database: Database, requests_per_minute: int) -> None:
        self._database, self._default_rate = database, requests_per_minute
        self._holding: set[str] = set()
        self._renewing = threading.Lock()  # taken for good by the thread that starts the renewals

    def account(self, key_id: str) -> Account:
        if not self._database.exists():
            return Account(self._default_rate, None, None, 0)
        with self._database.reading() as connection:
            return self._account(Transaction(connection, datetime.now(UTC).replace(tzinfo=None)), key_id)

    def add_credit(self, key_id: str, amount: int) -> int:
        """Add to a key's balance, and return the new one. A negative amount takes credit back."""
        with self._database.writing(key_id) as transaction:
            account = self._account(transaction, key_id)
            balance = (account.balance or 0) + amount
            if balance < account.held:
                free = dollars((account.balance or 0) - account.held)
                raise InvalidRequest(f"only ${free:f} can be taken back: the balance, less what calls hold")
            if balance > MOST_BALANCE:
                raise InvalidRequest(f"a balance is at most ${dollars(MOST_BALANCE):,f}")
            values = {"credit_nanodollars": (account.credit or 0) + amount, "balance_nanodollars": balance}
            transaction.connection.execute(_UPDATE_KEY, {"key": key_id, **values})
        return balance

    def set_rate(self, key_id: str, requests_per_minute: int | None) -> None:
        with self._database.writing(key_id) as transaction:
            transaction.connection.execute(
                _UPDATE_KEY, {"key": key_id, "requests_per_minute": requests_per_minute}
            )

    def admit(self, call: Call, input_tokens: int, most: Usage) -> int:
        """Open the row of a call that may use `most`, and return the output cap that the key can pay for."""
        with self._database.writing(call.key_id, durable=False) as transaction:
            # No hold could be renewed during an outage, so just after one they all still count.
            is_recovering = time.monotonic() - self._database.failed_at < _RECOVERY_SECONDS
            account = self._account(
                transaction._replace(now=datetime.min) if is_recovering else transaction, call.key_id
            )
            row = {name: getattr(call, name) for name in ("request_id", "key_id", "model", "endpoint")}
            row |= {"time": transaction.now, "outcome": "unfinished", "input_tokens": input_tokens}
            if account.balance is not None:
                most = _affordable(most, call.prices, account.balance)
                row |= {"held_nanodollars": call.prices.cost(most), "held_until": transaction.now + HOLD}
            _check_rate(transaction, call.key_id, account.requests_per_minute)
            if account.balance is not None and call.prices.cost(most) > account.balance - account.held:
                raise RateLimited(
                    f"this key's other calls hold ${dollars(account.held):f} of its balance, and this one "
                    f"could cost ${dollars(call.prices.cost(most)):f}; wait, or lower the output cap",
                    retry_seconds=2,
                )
            transaction.connection.execute(_OPEN_ROW, row)
        if account.balance is not None:
            self._holding.add(call.request_id)
            if self._renewing.acquire(blocking=False):
                repeat(self.renew_holds, HOLD.total_seconds() / 3)
        return most.output

    def settle(self, call: Call, outcome: Outcome, usage: Usage, engine: EngineFigures) -> int:
        """Close a call's row, charge its key, and return the cost.

        Only the first settlement has any effect.
        """
        billed = usage if outcome != "failed" else Usage(0, 0, 0, 0)
        cost = call.prices.cost(billed)
        row = {
            "request": call.request_id,
            "outcome": outcome,
            **{f"{name}_tokens": tokens for name, tokens in usage._asdict().items()},
            "billed_tokens": billed_tokens(billed),
            "cost_nanodollars": cost,
            "saved_nanodollars": call.prices.saving(billed.cached),
            "engine_prompt_tokens": engine.prompt_tokens,
            "engine_cached_tokens": engine.cached_tokens,
            "drift_tokens": engine.drift_tokens,
            "held_until": None,
        }
        with self._database.writing(call.key_id) as transaction:
            if (closed := transaction.connection.execute(_CLOSE_ROW, row).first()) is None:
                return 0
            return cost if closed.held_nanodollars is None else self._charge(transaction, call, cost)

    def _charge(self, transaction: Transaction, call: Call, cost: int) -> int:
        """Take a prepaid call's cost from its key, as far as other calls' holds leave it free."""
        _, _, balance, held = self._account(transaction, call.key_id)
        assert balance is not None
        if cost > (free := max(balance - held, 0)):  # an engine can overrun its cap
            log.warning("a call cost $%.9f, and its key could pay $%.9f", dollars(cost), dollars(free))
            cost = free
            transaction.connection.execute(
                _UPDATE_ROW, {"request": call.request_id, "cost_nanodollars": cost}
            )
        transaction.connection.execute(
            _UPDATE_KEY, {"key": call.key_id, "balance_nanodollars": balance - cost}
        )
        return cost

    def forget(self, call: Call) -> None:
        """Stop renewing a call's hold, so that it runs out if the call could not be settled."""
        self._holding.discard(call.request_id)

    def renew_holds(self) -> None:
        if holding := list(self._holding):
            with self._database.writing("holds", durable=False) as transaction:
                own = update(usage_log).where(_row.request_id.in_(holding), _row.held_until.is_not(None))
                transaction.connection.execute(own, {"held_until": transaction.now + HOLD})

    def _account(self, transaction: Transaction, key_id: str) -> Account:
        stored = transaction.connection.execute(_ACCOUNT, {"key": key_id}).first()
        rate, credit, balance = stored or (None, None, None)  # a key from the environment has no row
        held = balance is not None and transaction.connection.scalar(
            _HELD, {"key": key_id, "now": transaction.now}
        )
        return Account(rate or self._default_rate, credit, balance, int(held or 0))


def _affordable(most: Usage, prices: Prices, balance: int) -> Usage:
    """Lower the output cap to what the balance pays for, or raise `CannotPay`.

    It goes by the whole balance, so that a reply's length never depends on what else is running.
    """
    least = prices.cost(most._replace(output=1))
    if least > balance:
        raise CannotPay(
            f"this key's balance is ${dollars(balance):f}, and the call needs at least ${dollars(least):f}; "
            "ask the operator for credit"
        )
    if not prices.output:
        return most
    return most._replace(output=min(most.output, 1 + (balance - least) // prices.output))


def _check_rate(transaction: Transaction, key_id: str, limit: int) -> None:
    window = {"key": key_id, "since": transaction.now - _MINUTE, "skipped": limit - 1}
    if oldest := transaction.connection.scalar(_NTH_LATEST, window):
        seconds = math.ceil((oldest + _MINUTE - transaction.now).total_seconds())
        raise RateLimited(f"this key may make {limit} generation requests a minute", seconds)
