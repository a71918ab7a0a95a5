"""Keeping the tokenizers library's helper threads off the core of the thread that calls it.

On a machine with few cores, Linux often wakes a helper on the caller's core while another is idle, and moves
it only milliseconds later. By then the two have encoded a whole conversation in turns, on one core.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FEW_CORES = range(2, 5)
_NAME = "tk-encode-"

_helpers: dict[int, list[int]] = {}  # thread ids, by process
_libc = ctypes.PyDLL(None) if sys.platform == "linux" else None


@contextmanager
def helpers_on_other_cores() -> Iterator[None]:
    """Wrap a call that is large enough to use the helpers. The first that has several texts makes them."""
    if not _libc or len(cores := os.sched_getaffinity(0)) not in _FEW_CORES:
        yield
        return
    _allow(cores - {_libc.sched_getcpu()})
    try:
        yield
    finally:
        _allow(cores)
    if not _helpers.get(os.getpid()):
        with suppress(OSError):  # a thread has just ended
            names = Path("/proc/self/task").glob("*/comm")
            _helpers[os.getpid()] = [int(n.parent.name) for n in names if n.read_text().startswith(_NAME)]


def _allow(cores: set[int]) -> None:
    with suppress(OSError):  # the system forbids it
        for thread in _helpers.get(os.getpid(), ()):
            os.sched_setaffinity(thread, cores)
