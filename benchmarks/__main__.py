"""make bench"""

import argparse
import os
import sys
from collections import defaultdict
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from benchmarks import servers, workloads
from benchmarks.contest import Contest
from benchmarks.conversations import agent_traffic
from benchmarks.corpus import download_corpus, standard_library
from benchmarks.datasets import datasets
from benchmarks.endurance import fuzz, kills
from benchmarks.footprint import footprint, start
from benchmarks.generation import generation
from benchmarks.hard import hard_input
from benchmarks.keys import keys
from benchmarks.load import flood, outage, streams
from benchmarks.reports import reports
from benchmarks.sizing import sizing
from peers import SUBJECTS, Subject, peer_folder, vllm_rs
from tokentell.accounts.backends import SQLite
from tokentell.models.catalogue import Catalogue
from tokentell.models.status import load_status
from tokentell.settings import load_settings

RACES = ("agent", "long", "peers", "small", "scaling", "inspect", "sizing", "local", "memory", "generation")
TRIALS = {
    "start": start,
    "hard": hard_input,
    "keys": keys,
    "flood": flood,
    "streams": streams,
    "outage": outage,
    "reports": reports,
    "fuzz": fuzz,
    "kills": lambda _: kills(),
}
EVERYTHING = (*RACES, "datasets", *TRIALS)

ADDED = Subject("granite", "granite-4.0-350m", "granitemoehybrid", "hf", "hermes")
ADDING = servers.added_model(ADDED, "ibm-granite/granite-4.0-350m")


def main() -> None:
    parser = argparse.ArgumentParser(description="Ratios to the peers. A target stands in brackets.")
    parser.add_argument("--only", nargs="+", choices=EVERYTHING, default=EVERYTHING)
    parser.add_argument("--models", nargs="+", choices=[s.name for s in (*SUBJECTS, ADDED)])
    options = parser.parse_args()
    folders = _ready([s for s in (*SUBJECTS, ADDED) if s.name in (options.models or [s.name])])
    bundled = [subject for subject in folders if subject is not ADDED]
    if races := [name for name in options.only if name in RACES]:
        _race(races, folders, bundled)
    if "datasets" in options.only:
        for line in datasets({subject: folders[subject] for subject in bundled}):
            print(line, flush=True)
    for name in filter(TRIALS.__contains__, options.only):
        for line in TRIALS[name](bundled):
            print(line, flush=True)


def _race(only: list[str], folders: dict[Subject, Path], bundled: list[Subject]) -> None:
    SQLite(servers.HOME).check()
    corpus = download_corpus(servers.HOME / "corpus")
    library = standard_library(corpus.tools)
    table: dict[str, dict[str, float]] = defaultdict(dict)
    with servers.tokentell() as ours, servers.tokentell(4, **ADDING) as four, servers.empty_route() as empty:
        for subject, folder in folders.items() if set(only) != {"generation"} else ():
            print(f"Measuring {subject.name}", file=sys.stderr)
            corpus.rewind()
            server = servers.tokentell(**ADDING) if subject is ADDED else nullcontext(ours)
            with server as own, vllm_rs(subject, folder) as vllm:
                contest = Contest(subject, folder, corpus, own.port, vllm.port)
                workloads.agree(contest)
                parts = {
                    "agent": agent_traffic(contest, library, four.port),
                    "long": workloads.long_texts(contest),
                    "small": workloads.small_requests(contest, empty.port),
                    "scaling": workloads.scaling(contest),
                    "inspect": workloads.inspection(contest),
                }
                if subject is not ADDED:
                    parts |= {
                        "peers": workloads.slow_peers(contest),
                        "sizing": sizing(contest),
                        "local": workloads.without_a_server(contest),
                    }
                for name, figure in chain.from_iterable(parts[p] for p in parts if p in only):
                    table[name][subject.name] = figure
        _print_table(table, [subject.name for subject in folders])
        if "memory" in only:
            for name, figure in footprint(ours, corpus, [subject.id for subject in bundled]):
                print(f"{name}: {figure:.0f}")
    for subject in bundled[:2] if "generation" in only else ():
        for name, figure in generation(subject, corpus):
            print(f"{subject.name}, {name}: {figure:.3f}")


def _ready(subjects: list[Subject]) -> dict[Subject, Path]:
    catalogue, folders = Catalogue(load_settings(os.environ | ADDING), brief=True), {}
    for subject in subjects:
        status = load_status(catalogue.find(subject.id), download=subject is ADDED)
        if status.problem:
            print(f"Not measured: {subject.name} ({status.problem})", file=sys.stderr)
        else:
            folders[subject] = peer_folder(subject, [file.path for file in status.files])
    if not folders:
        raise SystemExit("No model is ready. Run `tokentell models pull`, or set TOKENTELL_MODELS_DIR.")
    return folders


def _print_table(table: dict[str, dict[str, float]], names: list[str]) -> None:
    print(f"| | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for row, figures in table.items():
        cells = (f"{figures[n]:.{2 if figures[n] < 10 else 1}f}" if n in figures else "–" for n in names)
        print(f"| {row} | {' | '.join(cells)} |")


main()
