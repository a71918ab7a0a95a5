"""One model, served by tokentell and by a peer, and the races between them."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.agent import Agent
from benchmarks.client import Call, call, timed, timed_anew
from benchmarks.corpus import Corpus, Json
from conformance.check import as_messages, as_responses
from peers import Subject

Figures = Iterator[tuple[str, float]]

_ENDPOINTS: dict[str, tuple[str, Callable[[Json], Json]]] = {
    "chat": ("/v1/tokenize", dict),
    "messages": ("/v1/messages/count_tokens", as_messages),
    "responses": ("/v1/responses/input_tokens", as_responses),
}


@dataclass
class Contest:
    subject: Subject
    folder: Path
    corpus: Corpus
    our_port: int
    vllm_port: int

    def ours(self, request: Json, format_name: str = "chat") -> Call:
        path, spell = _ENDPOINTS[format_name]
        return call(self.our_port, path, {"model": self.subject.id, **spell(request)})

    def fresh(self, seed: int, messages: int) -> Json:
        """An agent's request that no other seed's begins like, however little of the corpus is left."""
        self.corpus.rewind()
        self.corpus.take("prose", seed + 1)
        return {"model": self.subject.id, **Agent(self.corpus, seed).grown_to(messages).request()}

    def vllm(self, request: Json) -> Call:
        if "text" in request:
            body = {"prompt": request["text"], "add_special_tokens": False}
            return call(self.vllm_port, "/v1/completions/render", {"model": "m", "max_tokens": 1, **body})
        return call(self.vllm_port, "/v1/chat/completions/render", {"model": "m", "max_tokens": 1, **request})

    def against_vllm(self, requests: Iterable[Json], format_name: str = "chat") -> tuple[float, float]:
        """Median seconds, ours and theirs. A pair of counts that differ stops the run."""
        requests = list(requests)
        pairs = [(self.ours(request, format_name), self.vllm(request)) for request in requests]
        return race(pairs, [self._allowed_difference(request) for request in requests])

    def check_against_plain_path(self, request: Json, format_name: str) -> None:
        """A batch remembers nothing. This is the only check on counts that vllm-rs is let off."""
        batch = call(self.our_port, "/v1/tokenize/batch", {"model": self.subject.id, "items": [request]})
        if tokens_in(timed(self.ours(request, format_name))[1]) != tokens_in(timed(batch)[1]["results"]):
            raise RuntimeError("a remembered count differs from the plain one")

    def _allowed_difference(self, request: Json) -> float:
        if self.subject.name == "Kimi K2.6" and request.get("tools"):
            return float("inf")  # vllm-rs omits the TypeScript declarations
        size = len(str(request))
        return 3 * (size // 400_000) if self.subject.name.startswith("Kimi") else 0  # and makes no cuts


def race(pairs: list[tuple[Call, Call]], allowed_differences: list[float]) -> tuple[float, float]:
    """Each pair in turn, and each side first in turn, on a new connection for each request."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for index, (pair, allowed) in enumerate(zip(pairs, allowed_differences, strict=True)):
        counts = [0, 0]
        for side in (0, 1) if index % 2 else (1, 0):
            time.sleep(0.005)  # the other side finishes what it does after a reply
            elapsed, reply = timed_anew(pair[side])
            seconds[side].append(elapsed)
            counts[side] = tokens_in(reply)
        if abs(counts[0] - counts[1]) > allowed:
            raise RuntimeError(f"the counts differ: {counts}")
    return statistics.median(seconds[0]), statistics.median(seconds[1])


def tokens_in(reply: Any) -> int:
    reply = reply[0] if isinstance(reply, list) else reply
    if "results" in reply:
        return sum(map(tokens_in, reply["results"]))
    if "chunks" in reply:
        return sum(map(tokens_in, reply["chunks"]))
    if "token_ids" in reply:
        return len(reply["token_ids"])
    return int(next(reply[name] for name in ("tokens", "input_tokens", "total_tokens") if name in reply))
