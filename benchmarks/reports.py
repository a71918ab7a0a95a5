"""What a usage report costs beside a log of two million rows."""

import statistics
from collections.abc import Iterator

from benchmarks.commands import run
from benchmarks.load import one_worker, timed
from fleet import Fleet
from peers import Subject
from postgres import find_programs, running_postgres
from processes import BIN
from tokentell.accounts.identity import key_id

ROWS = 2_000_000
# One key's calls over a year, on five models of which one is rare.
_FILL = """
    INSERT INTO usage_log (request_id, time, key_id, model, endpoint, outcome, input_tokens, cost_nanodollars)
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows})
    SELECT 'req_' || n, {time}, '{key}', CASE WHEN n < 9 THEN 'rare' ELSE 'm' || (n - n / 4 * 4) END,
        '/', 'completed', n, n FROM numbers
"""
_TIMES = {
    "SQLite": "datetime('2026-01-01', (n * 15) || ' seconds') || '.000000'",
    "PostgreSQL": "timestamp '2026-01-01' + n * interval '15 seconds'",
}


def reports(_: list[Subject]) -> Iterator[str]:
    with one_worker() as fleet:
        yield from _reports("SQLite", fleet)
    if programs := find_programs():
        with running_postgres(programs) as postgres, one_worker(postgres.new_database()) as fleet:
            yield from _reports("PostgreSQL", fleet)


def _reports(name: str, fleet: Fleet) -> Iterator[str]:
    key, instance = fleet.accounts.keys.create(""), fleet.instances[0]
    with fleet.accounts.database.writing("the log") as (connection, _):
        connection.exec_driver_sql(_FILL.format(rows=ROWS, time=_TIMES[name], key=key_id(key)))
        if name == "PostgreSQL":  # as its autovacuum would
            connection.exec_driver_sql("ANALYZE")
    for query in (
        "limit=1",
        "limit=1000",
        "model=RARE",
        "model=m1&after=req_9000",
        "from=2026-03-01&to=2026-03-31",
    ):
        request = fleet.http.build_request(
            "GET", f"{instance.url}/v1/usage?{query}", headers={"x-api-key": key}
        )
        seconds = [timed(lambda own=request: fleet.http.send(own).raise_for_status()) for _ in range(9)]
        yield f"{name}, /v1/usage?{query}: {statistics.median(seconds) * 1000:.0f} ms (100)"
    for options in ["--by", "model"], ["--to", "2026-01-02"], ["--csv"], ["--json"], []:
        seconds, memory, _ = run([BIN / "tokentell", "usage", *options], instance.env)
        yield f"{name}, tokentell usage {' '.join(options)}: {seconds:.0f} s, {memory:.0f} MiB"
