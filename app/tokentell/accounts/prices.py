"""Prices in nano-dollars a token, which is thousandths of a dollar a million."""

from decimal import Decimal
from typing import NamedTuple

from tokentell.conversation import Json
from tokentell.events import Usage
from tokentell.settings import ModelSettings


class Prices(NamedTuple):
    """A model's prices, in nano-dollars a token."""

    input: int
    output: int

    @classmethod
    def of(cls, model: ModelSettings) -> "Prices":
        return cls(int((model.input_price or 0) * 1000), int((model.output_price or 0) * 1000))

    @property
    def cached(self) -> int:
        """The price of a cached token: a quarter of the input price, rounded half up."""
        return (self.input + 2) // 4

    def cost(self, usage: Usage) -> int:
        return (
            (usage.input - usage.cached) * self.input
            + usage.cached * self.cached
            + usage.output * self.output
        )

    def saving(self, cached_tokens: int) -> int:
        return cached_tokens * (self.input - self.cached)


def dollars(nanodollars: int) -> Decimal:
    return Decimal(nanodollars) / 10**9


def money(name: str, nanodollars: int | None) -> Json:
    """The two fields in which replies give an amount: exact nano-dollars, and dollars."""
    return {
        f"{name}_nanodollars": nanodollars,
        f"{name}_usd": None if nanodollars is None else dollars(nanodollars),
    }


def billed_tokens(usage: Usage) -> int:
    """The input and output tokens, with the cached ones counted as a quarter, rounded up."""
    return usage.input - usage.cached + (usage.cached + 3) // 4 + usage.output
