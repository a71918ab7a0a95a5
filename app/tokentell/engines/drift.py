"""Telling the operator when an engine's figures are not what they should be."""

import logging
import threading
from collections import Counter

from cachetools import TTLCache

from tokentell.engines.chunks import EngineUsage

log = logging.getLogger(__name__)

CACHE_FLAGS = "start vLLM with --enable-prompt-tokens-details, or SGLang with --enable-cache-report"

_PATIENCE = 3  # expected hits in a row that come back with no figure


class DriftMonitor:
    """Warns of drift and of unreported cached tokens, each at most once a minute for a model."""

    def __init__(self) -> None:
        self._unreported: Counter[str] = Counter()
        self._said: TTLCache[tuple[str, str], bool] = TTLCache(1000, ttl=60)
        self._lock = threading.Lock()

    def compare(self, model_id: str, ours: int, engine: EngineUsage) -> int | None:
        """Return the drift, which is the engine's count less ours, and warn of any."""
        if engine.prompt_tokens is None:
            return None
        if drift := engine.prompt_tokens - ours:
            message = f"we counted {ours} prompt tokens and the engine {engine.prompt_tokens}"
            self._warn(model_id, "drift", f"{message}; `tokentell verify {model_id}` shows where they differ")
        return drift

    def expect_hit(self, model_id: str, engine: EngineUsage) -> None:
        """Note a generation that should have hit the cache, and warn if several in a row give no figure."""
        self._unreported[model_id] = self._unreported[model_id] + 1 if engine.cached is None else 0
        if self._unreported[model_id] >= _PATIENCE:
            message = "the engine reports no cached tokens, so repeated prompts are billed in full"
            self._warn(model_id, "cache", f"{message}; {CACHE_FLAGS}")

    def _warn(self, model_id: str, subject: str, message: str) -> None:
        with self._lock:
            if (model_id, subject) not in self._said:
                self._said[model_id, subject] = True
                log.warning("%s: %s", model_id, message)
