"""A value that is loaded on first use, and tried again after a failure."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from tokentell.admission import current_ticket
from tokentell.errors import ModelUnavailable

T = TypeVar("T")

RETRY_SECONDS = 5

# Only so many threads may wait for downloads. The rest are kept for the models that are ready.
_waiting_room = threading.BoundedSemaphore(128)


class Lazy(Generic[T]):
    def __init__(self, load: Callable[[], T]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._failure = ""
        self._kind = ModelUnavailable  # of that failure
        self._retry_at = 0.0
        self.value: T | None = None

    def get(self) -> T:
        if self.value is not None:
            return self.value
        if not _waiting_room.acquire(blocking=False):
            raise ModelUnavailable("too many requests are waiting for models to load")
        try:
            # Callers wait for the first attempt. During a later one they hear the last failure at once.
            with current_ticket.get().waiting():
                if self._lock.acquire(blocking=not self._failure):
                    self._attempt()
        finally:
            _waiting_room.release()
        if self.value is None:
            raise self._kind(self._failure)
        return self.value

    def _attempt(self) -> None:
        try:
            if self.value is None and time.monotonic() >= self._retry_at:
                self.value = self._load()
        except ModelUnavailable as error:
            self._kind, self._failure = type(error), str(error)
            self._retry_at = time.monotonic() + RETRY_SECONDS
        finally:
            self._lock.release()
