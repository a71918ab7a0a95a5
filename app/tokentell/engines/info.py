"""What an engine says of itself: its type and its context window."""

import json
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from typing import NamedTuple

from tokentell.engines.connection import EngineConnection
from tokentell.models.served import ServedModel
from tokentell.options import EngineType

_FRESH_SECONDS, _RETRY_SECONDS = 60, 2
_TYPES: dict[str, EngineType] = {"sglang": "sglang", "llamacpp": "llama.cpp"}  # by a model's `owned_by`


class _Report(NamedTuple):
    engine_type: EngineType = "vllm"
    window: int | None = None


class EngineInfo:
    """Keeps each engine's last answer. Only the first question is waited for, and later ones run apart."""

    def __init__(self) -> None:
        self._reports: dict[str, tuple[float, _Report]] = {}

    def engine_type(self, model: ServedModel) -> EngineType:
        """The operator's setting, else the engine's word, else vLLM."""
        return model.settings.engine_type or self._report(model).engine_type

    def context_window(self, model: ServedModel) -> int | None:
        """The operator's setting, else the engine's, else the maker's."""
        return model.settings.context_window or self._report(model).window or model.model.context_window

    def _report(self, model: ServedModel) -> _Report:
        if not model.settings.engine_url:
            return _Report()
        if model.id not in self._reports:
            self._refresh(model, _Report())
        expiry, report = self._reports[model.id]
        if time.monotonic() >= expiry:
            self._reports[model.id] = float("inf"), report
            threading.Thread(target=self._refresh, args=(model, report), daemon=True).start()
        return report

    def _refresh(self, model: ServedModel, last: _Report) -> None:
        report = _ask(model)
        self._reports[model.id] = (
            time.monotonic() + (_FRESH_SECONDS if report else _RETRY_SECONDS),
            report or last,
        )


def _ask(model: ServedModel) -> _Report | None:
    with suppress(
        OSError,
        HTTPException,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ):
        with EngineConnection(model, timeout=2).request("GET", "models") as response:
            listed = json.load(response)["data"]
        own, *_ = (item for item in listed if item["id"] == model.engine_model or len(listed) == 1)
        window = own.get("max_model_len") or (own.get("meta") or {}).get("n_ctx")  # the last is llama.cpp's
        return _Report(_TYPES.get(own.get("owned_by", ""), "vllm"), max(int(window or 0), 0))
    return None
