"""What a key may still spend: its balance, and what is left of its budget for the calendar month."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, cast, func, select

from tokentell.accounts.holds import Held
from tokentell.accounts.prices import dollars
from tokentell.accounts.tables import usage_days
from tokentell.errors import CannotPay

_day = usage_days.c


class Account(NamedTuple):
    """A key's rate limit and money, in nano-dollars. A balance or a budget of None is no limit."""

    requests_per_minute: int
    credit: int | None = None
    balance: int | None = None
    monthly_budget: int | None = None
    budget_left: int | None = None
    holds: Held = Held()

    @property
    def held(self) -> int:
        return self.holds.nanodollars

    @property
    def funds(self) -> int | None:
        """The lesser of the two limits, before holds."""
        return min((own for own in (self.balance, self.budget_left) if own is not None), default=None)

    def refusal(self, least: int) -> CannotPay:
        """The error for a call that would cost at least this much, which is more than the funds."""
        has, needs = f"${dollars(self.funds or 0):f}", f"the call needs at least ${dollars(least):f}"
        if self.funds == self.balance:
            return CannotPay(f"this key's balance is {has}, and {needs}; ask the operator for credit")
        return CannotPay(
            f"this key has {has} left of its monthly budget of ${dollars(self.monthly_budget or 0):f}, and "
            f"{needs}; wait for the first of the month (UTC), or ask the operator for more"
        )


def month_of(now: datetime) -> str:
    """The first day of that month, as the daily sums spell it."""
    return f"{now:%Y-%m}-01"


def spent_since(key_id: Any, day: Any) -> ColumnElement[int]:
    """The logged cost of the calls that a key began on that day or later."""
    cost = cast(func.coalesce(func.sum(_day.cost_nanodollars), 0), BigInteger)
    return select(cost).where(_day.key_id == key_id, _day.date >= day).scalar_subquery()
