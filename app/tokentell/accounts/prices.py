"""Prices in nano-dollars a token, which is thousandths of a dollar a million."""

from decimal import Decimal
from typing import NamedTuple

from tokentell.conversation import Json
from tokentell.events import Usage
from tokentell.settings import ModelSettings


class Prices(NamedTuple):
    input: int
    output: int

    @classmethod
    def of(cls, model: ModelSettings) -> "Prices":
        return cls(int((model.input_price or 0) * 1000), int((model.output_price or 0) * 1000))

    @property
    def cached(self) -> int:
        """A quarter of the input price, rounded half up."""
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
    """An amount as replies give it: exact, and in dollars."""
    return {
        f"{name}_nanodollars": nanodollars,
        f"{name}_usd": None if nanodollars is None else dollars(nanodollars),
    }


def billed_tokens(usage: Usage) -> int:
    return usage.input - usage.cached + (usage.cached + 3) // 4 + usage.output
