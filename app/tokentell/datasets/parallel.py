"""Counting records in order, on several processes once there are enough of them to pay for the start."""

import signal
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from tokentell.datasets.counting import Choices, Counted, RecordCounter
from tokentell.datasets.records import Record
from tokentell.models.by_name import AnyModel
from tokentell.settings import Settings

WORTH_PROCESSES = 24 << 20  # bytes

_BATCH = 512 << 10  # bytes
_LEAST_RECORD = 500  # bytes that any record is as much work as

_counter: RecordCounter  # a worker's own


def count_all(
    records: Iterable[Record], own: RecordCounter, settings: Settings, choices: Choices, jobs: int
) -> Iterator[Counted]:
    """`own` counts in this process. Only a few batches are ever held, whatever the number of records."""
    batches = _batches(records, _BATCH)
    first, size = deque[list[Record]](), 0
    while jobs > 1 and size < WORTH_PROCESSES and (batch := next(batches, None)):
        first.append(batch)
        size += sum(map(_size, batch))
    everything = chain((first.popleft() for _ in range(len(first))), batches)
    if size < WORTH_PROCESSES:
        return map(own.count, chain.from_iterable(everything))
    return _on_processes(everything, settings, choices, jobs)


def _on_processes(
    batches: Iterable[list[Record]], settings: Settings, choices: Choices, jobs: int
) -> Iterator[Counted]:
    import multiprocessing  # slow to import, and most counts are small
    from concurrent.futures import Future, ProcessPoolExecutor

    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start, (settings, choices)) as pool:
        pending = deque[Future[list[Counted]]]()
        for batch in batches:
            pending.append(pool.submit(_count, batch))
            if len(pending) > 2 * jobs:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _batches(records: Iterable[Record], most: int) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + _size(record)) >= most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _size(record: Record) -> int:
    return max(len(record.data), _LEAST_RECORD)


def _start(settings: Settings, choices: Choices) -> None:
    global _counter
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends its workers
    _counter = RecordCounter(AnyModel(settings), choices)


def _count(batch: list[Record]) -> list[Counted]:
    return list(map(_counter.count, batch))
