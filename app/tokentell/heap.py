"""This process's memory, under Linux and glibc. Anything else is left alone."""

import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_M_ARENA_MAX = -8
_STATISTICS = Path("/proc/self/statm")
_HAS_STATISTICS = _STATISTICS.exists()

_resting_bytes = 0  # 0 outside a worker


def resident_bytes() -> int:
    """The size of this process's resident memory, or 0 where it cannot be told."""
    return int(_STATISTICS.read_bytes().split()[1]) * mmap.PAGESIZE if _HAS_STATISTICS else 0


def note_resting_size() -> None:
    """Take the present size as the one that `growth` is measured from."""
    global _resting_bytes
    _resting_bytes = resident_bytes()


def growth() -> int:
    """The bytes by which this process is over its resting size, or 0 if none was noted."""
    return _resting_bytes and resident_bytes() - _resting_bytes


@contextmanager
def loading() -> Iterator[None]:
    """Add what the block keeps to the resting size, if one was noted."""
    global _resting_bytes
    before = growth()
    yield
    if _resting_bytes:
        return_free_memory()
        _resting_bytes += max(growth() - before, 0)


def return_free_memory() -> None:
    """Give freed memory back to the system.

    Loading takes twice what a tokenizer keeps, and glibc would hold on to the difference.
    """
    if glibc := _glibc():
        glibc.malloc_trim(0)


def share_heaps() -> None:
    """Have glibc share two heaps among all threads. One for each would keep what that thread has freed."""
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 2)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
