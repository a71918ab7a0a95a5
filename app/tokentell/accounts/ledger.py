"""Admitting a call, extending its hold, and settling it. Each takes the key's lock, so is exact across hosts.

A call has one row in the usage log. While it runs, its row holds the cost of its input and of a little more
output than it has given. The row of a dead worker stays unfinished, at no cost.
"""

import logging
import math
import threading
from collections import Counter
from datetime import timedelta
from functools import partial
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, case, insert, select, update

from tokentell.accounts.account import Account, month_of, spent_since
from tokentell.accounts.database import Database, Transaction
from tokentell.accounts.holds import HOLD, Holds
from tokentell.accounts.periodic import Backlog
from tokentell.accounts.prices import Prices, billed_tokens, dollars
from tokentell.accounts.statements import run
from tokentell.accounts.tables import api_keys, usage_log
from tokentell.conversation import Json
from tokentell.errors import CannotPay, DatabaseUnavailable, RateLimited
from tokentell.events import Loss, Usage

log = logging.getLogger(__name__)

Outcome = Literal["completed", "hung_up", "out_of_credit", "failed"]

HOLD_TOKENS = 256  # of output, ahead of what a call has given

_MINUTE = timedelta(minutes=1)
_key, _row = api_keys.c, usage_log.c
_ACCOUNT = select(
    _key.requests_per_minute,
    _key.credit_nanodollars,
    _key.balance_nanodollars,
    _key.monthly_budget_nanodollars,
    case((_key.monthly_budget_nanodollars.is_not(None), spent_since(_key.id, bindparam("month")))),
).where(_key.id == bindparam("key"))
_NTH_LATEST = (
    select(_row.time)
    .where(_row.key_id == bindparam("key"), _row.time > bindparam("since"), _row.time <= bindparam("now"))
    .order_by(_row.time.desc())
    .offset(bindparam("skipped"))
    .limit(1)
)
_UPDATE_KEY = update(api_keys).where(_key.id == bindparam("key"))
_OPEN_ROW = insert(usage_log)
_UPDATE_ROW = update(usage_log).where(_row.request_id == bindparam("request"))
_CLOSE_ROW = _UPDATE_ROW.where(_row.outcome == "unfinished").returning(_row.id)


class Call(NamedTuple):
    """One generation, as it is billed."""

    request_id: str
    key_id: str
    model: str
    endpoint: str
    prices: Prices


class Allowance(NamedTuple):
    """The output tokens that a call may give: in all, and before it has to extend its hold."""

    cap: int
    held: int


class EngineFigures(NamedTuple):
    """What the engine said of a prompt, for the operator."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    drift_tokens: int | None = None


class Ledger:
    """Keeps each key's balance, budget and rate limit, and writes the usage log."""

    def __init__(self, database: Database, requests_per_minute: int) -> None:
        self._database, self.default_rate = database, requests_per_minute
        self._holds, self._unsettled = Holds(database), Backlog()
        self._last_free, self._drawing = Counter[str](), threading.Lock()
        self._prepaid: set[str] = set()  # the running calls whose keys had a balance when they began

    def account(self, key_id: str) -> Account:
        if not self._database.exists():
            return Account(self.default_rate)
        with self._database.reading() as connection:
            return self.account_in(Transaction(connection, self._database.now(connection)), key_id)

    def account_in(self, transaction: Transaction, key_id: str, *, but: str = "") -> Account:
        """A key's account, with the holds of all its calls but the one with this request id."""
        connection, month = transaction.connection, month_of(transaction.now)
        stored = run(connection, _ACCOUNT, {"key": key_id, "month": month})
        rate, credit, balance, budget, spent = stored[0] if stored else [None] * 5  # the environment's
        if balance is None and budget is None:
            return Account(rate or self.default_rate)
        left, holds = budget and max(budget - spent, 0), self._holds.of_key(transaction, key_id, but=but)
        return Account(rate or self.default_rate, credit, balance, budget, left, holds)

    def admit(self, call: Call, input_tokens: int, most: Usage) -> Allowance:
        """Open the row of a call that may use `most`. Its cap is lowered to what the funds pay for."""
        with self._database.writing(call.key_id, durable=False) as transaction:
            account = self.account_in(transaction, call.key_id)
            row = {name: getattr(call, name) for name in ("request_id", "key_id", "model", "endpoint")}
            row |= {"time": transaction.now, "outcome": "unfinished", "input_tokens": input_tokens}
            cap = first = most.output
            if (funds := account.funds) is not None:
                if (cap := _affordable(most, call.prices, funds)) < 1:
                    raise account.refusal(call.prices.cost(most._replace(output=1)))
                cost = call.prices.cost(most._replace(output=(first := min(cap, HOLD_TOKENS))))
                row |= {"held_nanodollars": cost, "held_until": transaction.now + HOLD}
            _check_rate(transaction, call.key_id, account.requests_per_minute)
            if funds is not None and cost > funds - account.held:
                raise RateLimited(
                    f"this key's other calls hold ${dollars(account.held):f} of what it may spend, and this "
                    f"one needs ${dollars(cost):f} to begin; wait for them",
                    retry_seconds=2,
                )
            run(transaction.connection, _OPEN_ROW, row)
            if funds is not None:
                self._last_free[call.key_id] = funds - account.held - cost
        if funds is not None:
            self._holds.keep(call.request_id)
        if account.balance is not None:
            self._prepaid.add(call.request_id)
        return Allowance(cap, first)

    def extend(self, call: Call, most: Usage, held: int, needed: int) -> int | None:
        """Extend a call's hold from `held` output tokens to at least `needed`, and return how many.

        If it cannot have them, return None while other calls may yet free the money, and else raise
        `CannotPay`. So a reply is cut only when all the rest of the funds has been spent.
        """
        try:
            self._database.fail_fast()
            return self._extend(call, most, needed)
        except DatabaseUnavailable:  # this worker's calls share what the key last had free
            with self._drawing:
                if (cost := (needed - held) * call.prices.output) > self._last_free[call.key_id]:
                    return None
                self._last_free[call.key_id] -= cost
            return needed

    def _extend(self, call: Call, most: Usage, needed: int) -> int | None:
        with self._database.writing(call.key_id, durable=False) as transaction:
            account = self.account_in(transaction, call.key_id, but=call.request_id)
            if (funds := account.funds) is None:  # its budget has been lifted
                return most.output
            held = min(_affordable(most, call.prices, funds - account.held), needed + HOLD_TOKENS)
            if held < needed and (
                not account.holds.may_be_freed or _affordable(most, call.prices, funds) < needed
            ):
                raise CannotPay("this key's funds are spent")
            cost = call.prices.cost(most._replace(output=held))
            row = {"held_nanodollars": cost, "stalled_at": transaction.now if held < needed else None}
            transaction.connection.execute(_UPDATE_ROW, {"request": call.request_id, **row})
            self._last_free[call.key_id] = funds - account.held - cost
        return held if held >= needed else None

    def settle(
        self, call: Call, outcome: Outcome, usage: Usage, engine: EngineFigures, loss: Loss | None = None
    ) -> int:
        """Close a call's row, charge its key, and return the cost. Only the first settlement has any effect.

        During an outage it returns at once, and the call keeps its hold until it can be settled.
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
        if loss:
            row |= {"miss_cause": loss.cause, "miss_place": loss.place, "lost_tokens": loss.tokens}
            row["lost_nanodollars"] = call.prices.saving(loss.tokens)
        try:
            self._database.fail_fast()
            return self._close(call, row, cost)
        except DatabaseUnavailable as error:
            log.warning("this call will be billed once the database is back: %s", error)
            self._unsettled.add(partial(self._close, call, row, cost))
            return cost

    def _close(self, call: Call, row: Json, cost: int) -> int:
        with self._database.writing(call.key_id) as transaction:
            if not run(transaction.connection, _CLOSE_ROW, row):
                cost = 0
            elif call.request_id in self._prepaid:
                cost = self._charge(transaction, call, cost)
        self._holds.let_go(call.request_id)
        self._prepaid.discard(call.request_id)
        return cost

    def _charge(self, transaction: Transaction, call: Call, cost: int) -> int:
        """Take a prepaid call's cost from its key, as far as other calls' holds leave it free."""
        account = self.account_in(transaction, call.key_id)
        balance = account.balance or 0
        if cost > (free := max(balance - account.held, 0)):  # an engine can count more than it has sent
            log.warning("a call cost $%.9f, and its key could pay $%.9f", dollars(cost), dollars(free))
            cost = free
            transaction.connection.execute(
                _UPDATE_ROW, {"request": call.request_id, "cost_nanodollars": cost}
            )
        run(transaction.connection, _UPDATE_KEY, {"key": call.key_id, "balance_nanodollars": balance - cost})
        return cost


def _affordable(most: Usage, prices: Prices, funds: int) -> int:
    """How many of `most`'s output tokens these funds pay for, beside its input."""
    if (left := funds - prices.cost(most._replace(output=0))) < 0:
        return 0
    return min(most.output, left // prices.output) if prices.output else most.output


def _check_rate(transaction: Transaction, key_id: str, limit: int) -> None:
    """Rows from the future are those of a clock that has been set back, and do not count."""
    now = transaction.now
    window = {"key": key_id, "since": now - _MINUTE, "now": now, "skipped": limit - 1}
    for (oldest,) in run(transaction.connection, _NTH_LATEST, window):
        seconds = math.ceil((oldest + _MINUTE - now).total_seconds())
        raise RateLimited(f"this key may make {limit} generation requests a minute", seconds)
