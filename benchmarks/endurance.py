"""The tests' fuzzing and killing, at a size that takes minutes."""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks import servers
from benchmarks.client import Connection, Refused, raw_call
from engine import Engine, running
from fleet import fleet_of, workers
from fuzzing import damaged_request, damaged_stream
from killing import kill_under_load
from peers import Subject
from postgres import find_programs, running_postgres
from tokentell.accounts.holds import HOLD
from tokentell.accounts.identity import key_id
from tokentell.settings import load_settings

BODIES, KILLS, CALLERS = 100_000, 200, 4


def fuzz(subjects: list[Subject]) -> Iterator[str]:
    """The engine's stream is damaged too, which is what the 502s are."""
    ids, dice = [subject.id for subject in subjects], random.Random(0)
    with running(Engine()) as engine, tempfile.TemporaryDirectory() as home:
        engine.script = lambda _: engine.requests.clear() or damaged_stream(dice)
        with servers.gateway(ids, engine.url, Path(home)) as server, ThreadPoolExecutor(CALLERS) as pool:
            time.sleep(1)  # every worker has been forked
            before = workers(server)
            statuses = sum(
                pool.map(lambda seed: _send_damaged(server.port, ids, seed), range(CALLERS)), Counter()
            )
            yield f"statuses of {statuses.total():,} damaged bodies: {dict(sorted(statuses.items()))}"
            yield f"faults of our own (0): {(servers.HOME / 'tokentell.log').read_text().count('[ERROR]')}"
            yield f"dead workers (0): {len(set(before) - set(workers(server)))}"


def _send_damaged(port: int, ids: list[str], seed: int) -> Counter[int]:
    dice, statuses = random.Random(seed), Counter()
    with closing(Connection(port)) as connection:
        for _ in range(BODIES // CALLERS):
            connection.send(raw_call(port, *damaged_request(dice, ids)).wire)
            try:
                connection.receive()
                statuses[200] += 1
            except Refused as refusal:
                statuses[refusal.status] += 1
    return statuses


def kills() -> Iterator[str]:
    yield _kills("SQLite", 1, "")
    if programs := find_programs():
        with running_postgres(programs) as postgres:
            yield _kills("PostgreSQL", 2, postgres.new_database())


def _kills(name: str, instances: int, database_url: str) -> str:
    with (
        tempfile.TemporaryDirectory() as home,
        running(Engine()) as engine,
        fleet_of(instances, Path(home), load_settings().models_dir or "", engine, database_url) as fleet,
    ):
        audit = kill_under_load(fleet, KILLS)
        time.sleep(HOLD.total_seconds())
        figures = audit._asdict() | {"still held": fleet.accounts.ledger.account(key_id(audit.key)).held}
        return f"{KILLS} kills on {name}: " + ", ".join(f"{n} {v}" for n, v in figures.items() if n != "key")
