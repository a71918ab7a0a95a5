"""Prices in nano-dollars a token, which is thousandths of a dollar a million."""

from decimal import Decimal
from typing import NamedTuple

from tokentell.exchange import Usage


class Prices(NamedTuple):
    input: int
    output: int

    @classmethod
    def per_million(cls, input_dollars: Decimal | int, output_dollars: Decimal | int) -> "Prices":
        return cls(int(input_dollars * 1000), int(output_dollars * 1000))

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


def billed_tokens(usage: Usage) -> int:
    return usage.input - usage.cached + (usage.cached + 3) // 4 + usage.output
