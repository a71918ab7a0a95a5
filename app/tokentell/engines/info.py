"""What an engine says of itself: its type, its context window and its slots."""

import json
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tokentell.admission import current_ticket
from tokentell.engines.connection import EngineConnection
from tokentell.models.served import ServedModel
from tokentell.options import EngineType

_FRESH_SECONDS, _RETRY_SECONDS = 60, 2
_TYPES: dict[str, EngineType] = {"sglang": "sglang", "llamacpp": "llama.cpp"}  # by a model's `owned_by`


_Engine = tuple[str | None, str, EngineType | None]


class _Report(NamedTuple):
    engine_type: EngineType = "vllm"
    window: int | None = None
    slots: int = 1  # llama.cpp's
    has_answered: bool = False


class EngineInfo:
    """Keeps each engine's last answer. Only the first question is waited for, and later ones run apart."""

    def __init__(self) -> None:
        self._reports: dict[_Engine, tuple[float, _Report]] = {}

    def engine_type(self, model: ServedModel) -> EngineType:
        """The operator's setting, else the engine's word, else vLLM."""
        return model.settings.engine_type or self._report(model).engine_type

    def context_window(self, model: ServedModel) -> int | None:
        """The operator's setting, else the engine's, else the maker's."""
        return model.settings.context_window or self._report(model).window or model.model.context_window

    def slots(self, model: ServedModel) -> int:
        return self._report(model).slots

    def insist(self, model: ServedModel) -> None:
        """Ask an engine that has never answered again, so that one that has just started is not mistaken."""
        known = self._reports.get(_engine_of(model))
        if known and not (known[1].has_answered or model.settings.engine_type):
            self._refresh(model, known[1])

    def _report(self, model: ServedModel) -> _Report:
        if not model.settings.engine_url:
            return _Report()
        if (engine := _engine_of(model)) not in self._reports:
            self._refresh(model, _Report())
        expiry, report = self._reports[engine]
        if time.monotonic() >= expiry:
            self._reports[engine] = float("inf"), report
            threading.Thread(target=self._refresh, args=(model, report), daemon=True).start()
        return report

    def _refresh(self, model: ServedModel, last: _Report) -> None:
        try:
            with current_ticket.get().waiting():
                report, seconds = _ask(model, last), _FRESH_SECONDS
        except (OSError, HTTPException):
            report, seconds = last, _RETRY_SECONDS
        self._reports[_engine_of(model)] = time.monotonic() + seconds, report


def _engine_of(model: ServedModel) -> _Engine:
    """What a report depends on, so that it outlasts a reload that changes none of this."""
    return model.settings.engine_url, model.engine_model, model.settings.engine_type


def _ask(model: ServedModel, last: _Report) -> _Report:
    """What cannot be read in an answer keeps its last value."""
    report = last._replace(has_answered=True)
    with suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
        listed = _get(model, "models")["data"]
        own, *_ = (item for item in listed if item["id"] == model.engine_model or len(listed) == 1)
        report = report._replace(engine_type=_TYPES.get(own.get("owned_by", ""), "vllm"))
        window = own.get("max_model_len") or (own.get("meta") or {}).get("n_ctx")  # the last is llama.cpp's
        report = report._replace(window=max(int(window or 0), 0))
        if (model.settings.engine_type or report.engine_type) == "llama.cpp":
            with suppress(OSError, HTTPException):
                properties = _get(model, f"../props?{urlencode({'model': model.engine_model})}")
                report = report._replace(slots=max(int(properties["total_slots"]), 1))
    return report


def _get(model: ServedModel, path: str) -> Any:
    with EngineConnection(model, timeout=2).request("GET", path) as response:
        if response.status == 429 or response.status >= 500:
            raise HTTPException("it is not ready")
        return json.load(response)
