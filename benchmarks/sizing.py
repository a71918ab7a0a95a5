"""Fitting, splitting and token ids, through each interface, at the usual size and at ten times it."""

import json
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks import servers
from benchmarks.client import call
from benchmarks.commands import run
from benchmarks.contest import Contest, Figures, race
from benchmarks.conversations import MESSAGES
from benchmarks.corpus import Json
from tokentell import Counter

BUDGET, CHUNK, TEXT_BYTES = 40_000, 512, 399_000


def sizing(contest: Contest) -> Figures:
    counter = Counter()
    for name, times, rounds in ("", 1, 11), (", 10×", 10, 5):
        requests = [contest.fresh(500 + 20 * times + n, times * MESSAGES) for n in range(rounds)]
        contest.corpus.rewind()
        texts = [contest.corpus.mixed(times * TEXT_BYTES) for _ in range(rounds)]
        for row, figure in (
            *_fit(contest, counter, requests, times * BUDGET),
            *_split(contest, counter, texts),
            *_ids(counter, requests, texts),
        ):
            yield row.format(name), figure


def _fit(contest: Contest, counter: Counter, requests: list[Json], budget: int) -> Figures:
    asked = [{"format": "chat", "request": request, "max_tokens": budget} for request in requests]
    pairs = [(call(contest.our_port, "/v1/fit", own), contest.ours(own["request"])) for own in asked]
    fitted, counted = race(pairs, [float("inf")] * len(pairs))
    yield "fit{}, times an unseen count (3)", fitted / counted
    yield "fit{}, HTTP, ms", fitted * 1000
    yield "fit{}, Python, ms", _median_ms(lambda request: counter.fit(request, budget), requests)
    yield "fit{}, command, ms", _command_ms(json.dumps(requests[0]), "fit", f"--max-tokens={budget}")


def _split(contest: Contest, counter: Counter, texts: list[str]) -> Figures:
    model = contest.subject.id
    asked = [{"model": model, "text": text, "max_tokens": CHUNK} for text in texts]
    pairs = [(call(contest.our_port, "/v1/split", own), contest.ours({"text": own["text"]})) for own in asked]
    split, counted = race(pairs, [float("inf")] * len(pairs))
    yield "split{}, times a count", split / counted
    yield "split{}, HTTP, ms", split * 1000
    yield "split{}, Python, ms", _median_ms(lambda text: counter.split(model, text, CHUNK), texts)
    yield "split{}, command, ms", _command_ms(texts[0], "split", f"--max-tokens={CHUNK}", "--model", model)


def _ids(counter: Counter, requests: list[Json], texts: list[str]) -> Figures:
    model = requests[0]["model"]
    yield "encode{}, ms", _median_ms(lambda text: counter.encode(model, text), texts)
    encoded = [counter.encode(model, text) for text in texts]
    yield "decode{}, ms", _median_ms(lambda ids: counter.decode(model, ids), encoded)
    for method in counter.render, counter.encode_request, counter.inspect:
        yield f"{method.__name__}{{}}, Python, ms", _median_ms(method, requests)


def _median_ms(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    seconds = []
    for own in inputs:
        start = time.perf_counter()
        work(own)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1000


def _command_ms(text: str, *arguments: str) -> float:
    (file := servers.HOME / "input.txt").write_text(text)
    return run([servers.BIN / "tokentell", *arguments, file]).seconds * 1000
