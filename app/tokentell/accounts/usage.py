"""The usage log: one row for each call to an engine. It holds no text of a prompt or a reply."""

from typing import Literal

from sqlalchemy import insert, update

from tokentell.accounts.database import Database, now
from tokentell.accounts.prices import Prices, billed_tokens
from tokentell.accounts.tables import usage_log
from tokentell.exchange import Usage

Outcome = Literal["completed", "hung_up", "failed"]


class UsageLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open_row(self, key_id: str, model_id: str, endpoint: str, input_tokens: int) -> int:
        """If the worker dies, the row stays as it is now: unfinished, at no cost."""
        row = {
            "time": now(),
            "key_id": key_id,
            "model": model_id,
            "endpoint": endpoint,
            "outcome": "unfinished",
        }
        with self._database.transaction(durable=False) as connection:
            inserted = connection.execute(insert(usage_log), {**row, "input_tokens": input_tokens})
            return inserted.lastrowid

    def settle(
        self,
        row_id: int,
        outcome: Outcome,
        usage: Usage,
        prices: Prices,
        engine_figures: tuple[int | None, int | None],
    ) -> None:
        is_billed = outcome != "failed"
        values = {
            "outcome": outcome,
            "input_tokens": usage.input,
            "cached_tokens": usage.cached,
            "output_tokens": usage.output,
            "reasoning_tokens": usage.reasoning,
            "billed_tokens": billed_tokens(usage) if is_billed else 0,
            "cost_nanodollars": prices.cost(usage) if is_billed else 0,
            "engine_prompt_tokens": engine_figures[0],
            "engine_cached_tokens": engine_figures[1],
        }
        with self._database.transaction() as connection:
            connection.execute(update(usage_log).where(usage_log.c.id == row_id), values)
