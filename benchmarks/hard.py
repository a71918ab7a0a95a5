"""The time and memory that hard inputs take on one worker, and how another key's counts fare meanwhile."""

import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import hard_inputs, servers
from benchmarks.client import KEY, OTHER_KEY, Call, Connection, Refused, count_call, timed
from fleet import workers
from peers import Subject


class Cost(NamedTuple):
    seconds: float
    mib: float  # the peak, over what the worker had just before
    mib_over_fresh: float  # with all that it has kept of earlier inputs
    longest_wait: float  # of another key's small count, in seconds


def hard_input(subjects: list[Subject]) -> Iterator[str]:
    """For each model and size, the worst of each cost and the input that had it."""
    texts = {
        name: lambda make=make: {"text": make(hard_inputs.TEXT)} for name, make in hard_inputs.TEXTS.items()
    }
    bodies = hard_inputs.bodies()
    splits = {name: lambda make=make: make() | {"max_tokens": 64} for name, make in texts.items()}
    fits = {
        name: lambda name=name: {"format": "chat", "request": bodies[name](), "max_tokens": 50_000}
        for name in ("most messages", "most turns", "most calls with results", "most large PNGs")
    }
    with servers.tokentell(TOKENTELL_API_KEYS=f"{KEY},{OTHER_KEY}") as server:
        for subject in subjects:
            timed(_small_count(server, subject.id))
        fresh = _memory_mib(server, "VmRSS")
        for size, inputs in (
            ("4 MB text (2 s, 400 MiB)", texts),
            ("body (10 s, 900 MiB)", bodies),
            ("split or fit (10 s, 900 MiB)", splits | fits),
        ):
            costs: dict[str, dict[str, Cost]] = {subject.name: {} for subject in subjects}
            for name, make in inputs.items():
                print(f"Measuring {name}", file=sys.stderr)
                fields = make()
                for subject in subjects:
                    costs[subject.name][name] = _cost(server, subject.id, fields, fresh)
            for model, own in costs.items():
                worst = (max((cost[n], name) for name, cost in own.items()) for n in range(len(Cost._fields)))
                said = (
                    f"{unit} {figure:.2f} ({name})"
                    for unit, (figure, name) in zip(Cost._fields, worst, strict=True)
                )
                yield f"{model}, worst {size} of {len(own)}: {', '.join(said)}"
        yield from _aftermath(server, subjects, fresh)


def _aftermath(server: servers.Server, subjects: list[Subject], fresh_mib: float) -> Iterator[str]:
    """Leave a long word's working memory in every model's tokenizer, and watch the next minute."""
    for subject in subjects:
        _seconds_to_answer(count_call(server.port, subject.id, {"text": "a" * 1_000_000}))
    yield f"Just after, MiB over a fresh worker: {_memory_mib(server, 'VmRSS') - fresh_mib:.0f}"
    waits, end = [], time.monotonic() + 60
    while time.monotonic() < end:
        waits += [timed(_small_count(server, subject.id))[0] for subject in subjects]
        time.sleep(0.1)
    yield f"A minute later (300): {_memory_mib(server, 'VmRSS') - fresh_mib:.0f}"
    yield f"A small count's longest wait in that minute, seconds (1): {max(waits):.2f}"


def _cost(server: servers.Server, model_id: str, fields: dict[str, object], fresh_mib: float) -> Cost:
    request = count_call(server.port, model_id, fields)
    small, waits = _small_count(server, model_id), [0.0]
    Path(f"/proc/{workers(server)[0]}/clear_refs").write_text("5")  # forgets the peak so far
    before = _memory_mib(server, "VmRSS")
    with ThreadPoolExecutor(1) as pool:
        answered = pool.submit(_seconds_to_answer, request)
        while not answered.done():
            waits.append(timed(small)[0])
            time.sleep(0.02)
    while _is_busy(server):  # it may be making a copy of a tokenizer
        waits.append(timed(small)[0])
    peak = _memory_mib(server, "VmHWM")
    return Cost(answered.result(), peak - before, peak - fresh_mib, max(waits))


def _is_busy(server: servers.Server) -> bool:
    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{workers(server)[0]}/stat").read_text().split()[13:15]))

    before = ticks()
    time.sleep(0.15)
    return ticks() - before > 2


def _seconds_to_answer(request: Call) -> float:
    with closing(Connection(request.port)) as connection:
        start = time.perf_counter()
        connection.send(request.wire)
        try:
            connection.receive()
        except Refused as refusal:
            if refusal.status not in (400, 413) or "32 MiB" in str(refusal):
                raise
        return time.perf_counter() - start


def _small_count(server: servers.Server, model_id: str) -> Call:
    return count_call(server.port, model_id, {"text": "Hello, world"}, OTHER_KEY)


def _memory_mib(server: servers.Server, figure: str) -> float:
    status = Path(f"/proc/{workers(server)[0]}/status").read_text()
    return int(re.findall(rf"{figure}:\s+(\d+)", status)[0]) / 1024
