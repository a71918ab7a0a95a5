"""A data set of finished conversations, beside transformers' `apply_chat_template`."""

import json
import random
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks import servers
from benchmarks.client import call, timed
from benchmarks.commands import run
from benchmarks.corpus import SHARES, Corpus, Json, download_corpus
from peers import Subject, installed

USUAL, LARGE = 10_000, 100_000

_PEER = Path(__file__).with_name("transformers_dataset.py")
_PYTHON = (
    "import json, sys, tokentell\n"
    "print(json.dumps(tokentell.Counter().count_dataset(*sys.argv[1:], finished=True)))"
)


def datasets(folders: dict[Subject, Path]) -> Iterator[str]:
    """The large one takes transformers minutes, so only the first model that it can load gets it."""
    corpus = download_corpus(servers.HOME / "corpus")
    files = {number: servers.HOME / f"{number}.jsonl" for number in (USUAL, LARGE)}
    for number, file in files.items():
        with file.open("w") as lines:
            lines.writelines(f"{json.dumps(own)}\n" for own in islice(_conversations(corpus), number))
    loadable = [
        s for s, folder in folders.items() if s.mode != "deepseek_v4" and (folder / "tokenizer.json").exists()
    ]
    for subject in loadable:
        for number in files if subject is loadable[0] else [USUAL]:
            figures = _race(subject, folders[subject], files[number])
            yield f"{subject.name}, {number:,} conversations: {figures}"


def _conversations(corpus: Corpus) -> Iterator[Json]:
    """Each has about 1,000 tokens, in one to four exchanges. Their texts are stretches of 20 MB."""
    dice = random.Random(0)
    corpus.rewind()
    texts = {kind: corpus.take(kind, int(20_000_000 * share)) for kind, share in SHARES.items()}

    def say(role: str, mean: int, kind: str = "prose") -> Json:
        start = dice.randrange(len(texts[kind]) - 2 * mean)
        return {"role": role, "content": texts[kind][start : start + int(mean * dice.uniform(0.2, 1.8))]}

    while True:
        messages, exchanges = [say("system", 200)], dice.randint(1, 4)
        for kind in dice.choices(list(SHARES), list(SHARES.values()), k=exchanges):
            messages += say("user", 1100 // exchanges), say("assistant", 2600 // exchanges, kind)
        yield {"messages": messages}


def _race(subject: Subject, folder: Path, file: Path) -> str:
    theirs = run([installed("transformers") / "bin/python", _PEER, folder, file])
    command = [servers.BIN / "tokentell", "count", file, "--model", subject.id, "--finished", "--json"]
    ours = {
        "the command (5)": run(command),
        "on one core": run([*command, "--jobs=1"]),
        "Python": run([sys.executable, "-c", _PYTHON, file, subject.id]),
    }
    seconds, tokens = _over_http(subject, file)
    counts = {
        tokens,
        int(theirs.output),
        *(json.loads(own.output)["totals"][0]["tokens"] for own in ours.values()),
    }
    if len(counts) > 1:
        raise RuntimeError(f"the counts differ: {counts}")
    ratios = (
        f"{name} {theirs.seconds / own.seconds:.1f} in {own.memory:.0f} MiB" for name, own in ours.items()
    )
    peer = f"{tokens:,} tokens; transformers takes {theirs.seconds:.1f} s"
    return "; ".join([peer, *ratios, f"HTTP {theirs.seconds / seconds:.1f}"])


def _over_http(subject: Subject, file: Path) -> tuple[float, int]:
    seconds = tokens = 0
    with servers.tokentell() as server, file.open() as lines:
        while items := [json.loads(line) | {"add_generation_prompt": False} for line in islice(lines, 1000)]:
            body = {"model": subject.id, "items": items, "format": "auto", "totals": True}
            elapsed, reply = timed(call(server.port, "/v1/tokenize/batch", body))
            seconds, tokens = seconds + elapsed, tokens + reply["totals"]["tokens"]
    return seconds, tokens
