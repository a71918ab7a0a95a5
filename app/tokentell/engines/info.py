"""What an engine says of itself: its type and its context window."""

import json
import time
from contextlib import suppress
from http.client import HTTPException
from typing import NamedTuple

from tokentell.engines.connection import EngineConnection
from tokentell.models.served import ServedModel
from tokentell.options import EngineType

_FRESH_SECONDS = 60
_TYPES: dict[str, EngineType] = {"sglang": "sglang", "llamacpp": "llama.cpp"}  # by a model's `owned_by`


class _Report(NamedTuple):
    engine_type: EngineType = "vllm"
    window: int | None = None


class EngineInfo:
    """Asks each model's engine at most once a minute. While one does not answer, its last answer stands."""

    def __init__(self) -> None:
        self._reports: dict[str, tuple[float, _Report]] = {}

    def engine_type(self, model: ServedModel) -> EngineType:
        """The operator's setting, else the engine's word, else vLLM."""
        return model.settings.engine_type or self._report(model).engine_type

    def context_window(self, model: ServedModel) -> int | None:
        """The operator's setting, else the engine's, else the maker's."""
        return model.settings.context_window or self._report(model).window or model.model.context_window

    def _report(self, model: ServedModel) -> _Report:
        expiry, report = self._reports.get(model.id, (0, _Report()))
        if model.settings.engine_url and (now := time.monotonic()) >= expiry:
            if expiry:  # other threads go on with the last answer meanwhile
                self._reports[model.id] = now + _FRESH_SECONDS, report
            report = _ask(model) or report
            self._reports[model.id] = now + _FRESH_SECONDS, report
        return report


def _ask(model: ServedModel) -> _Report | None:
    with suppress(OSError, HTTPException, LookupError, TypeError, ValueError, AttributeError):
        with EngineConnection(model, timeout=2).request("GET", "models") as response:
            listed = json.load(response)["data"]
        own, *_ = (item for item in listed if item["id"] == model.engine_model or len(listed) == 1)
        window = own.get("max_model_len") or (own.get("meta") or {}).get("n_ctx")  # the last is llama.cpp's
        return _Report(_TYPES.get(own.get("owned_by", ""), "vllm"), max(int(window or 0), 0))
    return None
