"""Prometheus metrics. No label holds anything that a caller chose."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping
from types import SimpleNamespace

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
    values,
)
from prometheus_client.core import GaugeMetricFamily

from tokentell.events import Loss, Usage

_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the library takes it from nowhere else
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def share_across_workers() -> None:
    """Keep the metrics in a temporary folder, so that any worker can report the sums of all.

    Call it before the fork, and before any `Metrics` is made.
    """
    folder = os.environ[_FOLDER] = tempfile.mkdtemp(prefix="tokentell-metrics-")
    values.ValueClass = values.MultiProcessValue()
    master = os.getpid()
    atexit.register(lambda: shutil.rmtree(folder) if os.getpid() == master else None)


def forget_worker(pid: int) -> None:
    """Drop a dead worker's gauges. Its counters stay in the sums."""
    multiprocess.mark_process_dead(pid)


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self._requests = Counter("tokentell_requests", "HTTP requests", ["endpoint", "status"], registry=own)
        self._seconds = Histogram(
            "tokentell_request_seconds",
            "Until the status is sent",
            ["endpoint"],
            buckets=_SECONDS,
            registry=own,
        )
        self.running = Gauge(
            "tokentell_generations_running", "Not yet settled", multiprocess_mode="livesum", registry=own
        )
        self._generations = Counter("tokentell_generations", "Settled", ["model", "outcome"], registry=own)
        self._tokens = Counter("tokentell_tokens", "Of billed generations", ["model", "kind"], registry=own)
        self._cost = Counter("tokentell_cost_dollars", "Billed", ["model"], registry=own)
        self._compared = Counter(
            "tokentell_compared_generations",
            "Whose prompt count was compared with the engine's",
            ["model", "result"],
            registry=own,
        )
        self._drift = Counter(
            "tokentell_drift_tokens", "Between the engine's count and ours", ["model", "result"], registry=own
        )
        self._misses, self._lost_tokens, self._lost_dollars = (
            Counter(f"tokentell_cache_{name}", text, ["model", "cause"], registry=own)
            for name, text in (
                ("misses", "Generations that were not a full hit"),
                ("lost_tokens", "That could have been cached"),
                ("lost_dollars", "What those tokens cost more"),
            )
        )

    def answered(self, endpoint: str, status: str, seconds: float) -> None:
        self._requests.labels(endpoint, status).inc()
        self._seconds.labels(endpoint).observe(seconds)

    def settled(self, model_id: str, outcome: str, usage: Usage, nanodollars: int, drift: int | None) -> None:
        self._generations.labels(model_id, outcome).inc()
        if drift is not None:
            result = "equal" if not drift else "engine_more" if drift > 0 else "engine_fewer"
            self._compared.labels(model_id, result).inc()
            self._drift.labels(model_id, result).inc(abs(drift))
        if outcome != "failed":
            self._cost.labels(model_id).inc(nanodollars / 1e9)
            for kind, tokens in usage._asdict().items():
                self._tokens.labels(model_id, kind).inc(tokens)

    def missed(self, model_id: str, loss: Loss, nanodollars: int) -> None:
        self._misses.labels(model_id, loss.cause).inc()
        self._lost_tokens.labels(model_id, loss.cause).inc(loss.tokens)
        self._lost_dollars.labels(model_id, loss.cause).inc(nanodollars / 1e9)

    def text(self, engines_up: Mapping[str, bool]) -> bytes:
        """All the metrics. The engines' health is as it was just found, so no worker keeps it."""
        up = GaugeMetricFamily("tokentell_engine_up", "Whether the model's engine answers", labels=["model"])
        for model_id, is_up in engines_up.items():
            up.add_metric([model_id], is_up)
        kept = multiprocess.MultiProcessCollector(None) if _FOLDER in os.environ else self._registry
        return generate_latest(SimpleNamespace(collect=lambda: [*kept.collect(), up]))
