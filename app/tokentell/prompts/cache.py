"""What a worker remembers of earlier requests. Every name in it begins with the id of an API key."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any

from cachetools import Cache, TTLCache

MOST_BYTES = 64 << 20


class PrefixCache:
    """Values by name, within a bound of bytes and a lifetime. Threads can share it."""

    def __init__(self, lifetime_seconds: float, most_bytes: int = MOST_BYTES) -> None:
        self._entries: TTLCache[bytes, tuple[Any, int]] = TTLCache(
            most_bytes, lifetime_seconds, getsizeof=itemgetter(1)
        )
        self._lock = threading.Lock()

    def get(self, name: bytes) -> Any:
        with self._lock:
            return self._entries.get(name, (None,))[0]

    def find(self, names: Sequence[bytes]) -> Iterator[tuple[int, Any]]:
        """The values of those names that have one, each with its name's index, from the last name back."""
        # Nearly all are absent, and the base class tells that without the lock or the clock.
        are_stored = map(partial(Cache.__contains__, self._entries), reversed(names))
        for index in compress(reversed(range(len(names))), are_stored):
            if (value := self.get(names[index])) is not None:
                yield index, value

    def put(self, name: bytes, value: Any, size: int) -> None:
        assert name, "the empty name stands for none, and is looked up for every key"
        with self._lock, suppress(ValueError):  # it is larger than the whole cache
            self._entries[name] = value, size

    def discard(self, name: bytes) -> None:
        with self._lock:
            self._entries.pop(name, None)
