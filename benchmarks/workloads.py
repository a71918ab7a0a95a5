"""Each workload gives named figures for one model."""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise

from benchmarks import servers
from benchmarks.agent import Agent
from benchmarks.client import Call, call, count_call, per_second, timed
from benchmarks.commands import run
from benchmarks.contest import Contest, Figures, race, tokens_in
from benchmarks.conversations import MESSAGES, growing, unseen
from benchmarks.corpus import Json
from tokentell import Counter
from tokentell_families.kimi.tokenizer import PATTERN

_LITELLM, _OWN = "/utils/token_counter", "huggingface_tokenizer"
_BARE_SCRIPTS = {
    "tokenizer.json": "import sys, tokenizers\n"
    "engine = tokenizers.Tokenizer.from_file(sys.argv[1]).compile()\n"
    "print(len(engine.encode(open(sys.argv[2]).read(), add_special_tokens=False)))",
    "tiktoken.model": "import base64, sys, tiktoken\n"
    "ranks = {base64.b64decode(t): int(r) for t, r in map(bytes.split, open(sys.argv[1], 'rb'))}\n"
    f"engine = tiktoken.Encoding('k', pat_str={PATTERN!r}, mergeable_ranks=ranks, special_tokens={{}})\n"
    "print(len(engine.encode(open(sys.argv[2]).read())))",
}


def agree(contest: Contest) -> None:
    """Checks every way in before anything is timed, and warms both sides alike."""
    for seed, format_name in enumerate(["chat", "messages", "responses"] * 2):
        request = Agent(contest.corpus, seed).grown_to(100).request()
        contest.against_vllm([request, {"messages": request["messages"]}], format_name)
    contest.against_vllm([{"text": contest.corpus.mixed(1_000_000)}])


def long_texts(contest: Contest) -> Figures:
    contest.corpus.rewind()  # neither side remembers a text, only its words
    ours, theirs = contest.against_vllm({"text": contest.corpus.mixed(3_990_000)} for _ in range(5))
    yield "4 MB mixed (1.5)", theirs / ours
    yield "4 MB mixed, ms", ours * 1000
    contest.corpus.rewind()
    ours, theirs = contest.against_vllm({"text": contest.corpus.take("prose", 3_990_000)} for _ in range(5))
    yield "4 MB English (1.5)", theirs / ours
    yield "4 MB English, ms", ours * 1000


def slow_peers(contest: Contest) -> Figures:
    """Without the maker's code, they need a tokenizer.json, and transformers a template too."""
    if not (contest.folder / "tokenizer.json").exists():
        return
    with servers.litellm(contest.folder) as peer:
        if (
            kind := timed(call(peer.port, _LITELLM, {"model": "m", "prompt": "a"}))[1]["tokenizer_type"]
        ) != _OWN:
            raise RuntimeError(f"LiteLLM counts with {kind}")
        yield "unseen, LiteLLM (20)", _against_slow_peer(contest, peer.port, _LITELLM, 100, float("inf"))
    if contest.subject.mode != "deepseek_v4":
        with servers.transformers(contest.folder) as peer:
            yield "unseen, transformers (20)", _against_slow_peer(contest, peer.port, "/", 200, 0)


def _against_slow_peer(contest: Contest, port: int, path: str, seed: int, allowed_difference: float) -> float:
    """The peer is first shown the same words in other conversations, as our server has been."""
    for first_seed in seed, seed + 50:
        contest.corpus.rewind()
        pairs = [
            (contest.ours(r), call(port, path, {"model": "m", **r}))
            for r in unseen(contest.corpus, 5, first_seed)
        ]
        ours, theirs = race(pairs, [allowed_difference] * len(pairs))
    return theirs / ours


def small_requests(contest: Contest, empty_port: int) -> Figures:
    contest.corpus.rewind()
    tools = [min(contest.corpus.tools[:20], key=lambda tool: abs(len(str(tool)) - 350))]
    shapes: dict[str, Callable[[str], Json]] = {
        "100 B": lambda text: {"text": text},
        "small chat": lambda text: {"messages": [{"role": "user", "content": text}], "tools": tools},
    }
    for (name, shape), target in zip(shapes.items(), (0.85, 0.7), strict=True):
        rounds = []
        for _ in range(9):
            requests = [shape(contest.corpus.take("prose", 100)) for _ in range(400)]
            sides = contest.ours, lambda request: call(empty_port, "/", request), contest.vllm
            rounds.append([per_second([side(request) for request in requests]) for side in sides])
        yield f"{name}, empty route ({target})", statistics.median(ours / empty for ours, empty, _ in rounds)
        yield f"{name}, vllm-rs", statistics.median(ours / vllm for ours, _, vllm in rounds)
    yield from _batches(contest)


def _batches(contest: Contest) -> Figures:
    """Every side gets each batch's texts once, since a text that it has just met would be quicker."""

    def texts() -> list[str]:
        return [contest.corpus.take("prose", 100) for _ in range(1000)]

    seconds: tuple[list[float], list[float]] = ([], [])
    for index in range(30):
        items = texts()
        sides = (
            count_call(contest.our_port, contest.subject.id, {"items": items}),
            contest.vllm({"text": items}),
        )
        replies = {}
        for side in (0, 1) if index % 2 else (1, 0):
            elapsed, replies[side] = timed(sides[side])
            seconds[side].append(elapsed)
        if list(map(tokens_in, replies[0]["results"])) != list(map(tokens_in, replies[1])):
            raise RuntimeError("the counts of a batch differ")
    ours, theirs = map(statistics.median, seconds)
    singly = statistics.median(
        per_second([contest.vllm({"text": text}) for text in texts()]) for _ in range(5)
    )
    yield "batch, vllm-rs singly (5)", 1000 / ours / singly
    yield "batch, vllm-rs batched (1)", theirs / ours


def scaling(contest: Contest) -> Figures:
    def ratio(size: int, request: Callable[[int, int], Json]) -> float:
        pairs = []
        for seed in range(7):
            contest.corpus.rewind()
            contest.corpus.take("prose", seed + 1)
            pairs.append((contest.ours(request(seed, size)), contest.ours(request(seed + 50, size * 10))))
        small, large = race(pairs, [float("inf")] * len(pairs))
        return large / small

    yield "10× messages (12)", ratio(200, lambda seed, n: Agent(contest.corpus, seed).grown_to(n).request())
    yield "10× tools (12)", ratio(128, lambda seed, n: Agent(contest.corpus, seed, tools=n).request())


def inspection(contest: Contest) -> Figures:
    fresh = contest.fresh

    def inspect(request: Json, **more: Json) -> Call:
        return call(contest.our_port, "/v1/inspect", {"format": "chat", "request": request, **more})

    requests = [fresh(seed, MESSAGES) for seed in range(400, 415)]
    inspected, counted = race([(inspect(r), contest.ours(r)) for r in requests], [0] * len(requests))
    yield "inspect, times an unseen count (5)", inspected / counted
    yield "inspect, ms", inspected * 1000
    pairs = [(inspect(r), inspect(r, previous=other)) for r, other in pairwise(requests)]
    yield "inspect with `previous`, ms", race(pairs, [0] * len(pairs))[1] * 1000
    pairs = [(inspect(fresh(seed, 200)), inspect(fresh(seed + 50, 2_000))) for seed in range(420, 427)]
    small, large = race(pairs, [float("inf")] * len(pairs))
    yield "inspect, 10× messages (12)", large / small


def without_a_server(contest: Contest) -> Figures:
    contest.corpus.rewind()
    vocabulary = next(path for name in _BARE_SCRIPTS if (path := contest.folder / name).exists())
    bare = [sys.executable, "-c", _BARE_SCRIPTS[vocabulary.name], vocabulary]
    command = [servers.BIN / "tokentell", "count", "--model", contest.subject.id]
    for name, size, rounds in ("small file (1.5)", 2_000, 5), ("4 MB", 4_000_000, 3):
        ratios = []
        for _ in range(rounds):
            (file := servers.HOME / "input.txt").write_text(contest.corpus.mixed(size).replace("\r", ""))
            ratios.append(run([*command, file]).seconds / run([*bare, file]).seconds)
        yield f"command, {name}", statistics.median(ratios)
    contest.corpus.rewind()
    counter = Counter()
    counter.count_text(contest.subject.id, contest.corpus.mixed(1_000_000))
    for name, requests in (
        ("growing", growing(contest.corpus, 300)),
        ("unseen", unseen(contest.corpus, 9, first_seed=301)),
    ):
        ratios = []
        for request in requests:
            start = time.perf_counter()
            counter.count_request({"model": contest.subject.id, **request})
            ratios.append((time.perf_counter() - start) / timed(contest.ours(request))[0])
        yield f"Python, {name} (1)", statistics.median(ratios)
