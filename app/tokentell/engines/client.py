"""Calling an engine for a generation, and reading its stream in a thread."""

import contextvars
import queue
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from http.client import HTTPResponse

import httpx2
import msgspec

from tokentell.conversation import Json
from tokentell.engines import faults
from tokentell.engines.chunks import Chunk, read_chunk
from tokentell.engines.connection import EngineConnection
from tokentell.engines.slots import Lease
from tokentell.errors import TokentellError
from tokentell.limits import MAX_BODY_BYTES
from tokentell.models.served import ServedModel

_LONGEST_ERROR = 1 << 16
_REQUEST = httpx2.Request("POST", "http://engine")  # httpx's reader of events wants one for its errors

Arrival = Chunk | TokentellError | None  # None ends a stream
Leasing = Callable[[Callable[[], bool]], AbstractContextManager[Lease]]  # given whether the caller is gone


class EngineClient:
    def __init__(self) -> None:
        self._readers = ThreadPoolExecutor(sys.maxsize)  # made only when needed, and used again

    def connect(
        self,
        model: ServedModel,
        input_tokens: int,
        headers: Mapping[str, str] = {},
        lease: Leasing | None = None,
    ) -> "EngineStream":
        """Begin to connect, while the caller goes on. It must then `send` on the stream, or `close` it.

        `input_tokens` is for an engine that finds the prompt too long and gives no figure. `lease` is for one
        whose slots have to be kept apart.
        """
        stream = EngineStream(model, input_tokens, headers, lease)
        self._readers.submit(contextvars.copy_context().run, stream.read)  # it has the request's id
        return stream


class EngineStream:
    """One call. A thread of its own reads it, so that the caller's can notice silence and hang-ups."""

    def __init__(
        self, model: ServedModel, input_tokens: int, headers: Mapping[str, str], lease: Leasing | None
    ) -> None:
        self._connection = EngineConnection(model, model.settings.engine_timeout, headers)
        self._model_id, self._input_tokens, self._lease = model.id, input_tokens, lease
        self._body: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._arrivals: queue.SimpleQueue[Arrival] = queue.SimpleQueue()

    @property
    def was_delivered(self) -> bool:
        return self._connection.was_sent

    def send(self, body: Json) -> None:
        self._body.put(body)

    def take(self, seconds: float) -> list[Arrival]:
        """Give all that has arrived, waiting that long for the first."""
        try:
            first = self._arrivals.get(timeout=seconds)
        except queue.Empty:
            return []
        return [first, *(self._arrivals.get() for _ in range(self._arrivals.qsize()))]

    def close(self) -> None:
        self._connection.interrupt()
        self._body.put(None)

    def read(self) -> None:
        """Make the call, and queue what arrives. It blocks until the stream ends or is closed."""
        try:
            self._connection.open()
            if (body := self._body.get()) is None:
                return
            with self._lease(lambda: self._connection.interrupted) if self._lease else nullcontext() as lease:
                if lease:
                    body |= {"id_slot": lease.slot, "cache_prompt": lease.is_own}
                try:
                    self._call(body, lease)
                except faults.CapTooLarge:  # with no cap the engine fills its window, which is then less
                    if not body.pop("max_tokens", None):
                        raise
                    self._call(body, lease)
            self._arrivals.put(None)
        except TokentellError as error:
            self._arrivals.put(error)
        except Exception as error:
            if not self._connection.interrupted:
                self._arrivals.put(faults.from_exception(self._model_id, error))
        finally:
            self._connection.close()

    def _call(self, body: Json, lease: Lease | None) -> None:
        with self._connection.request("POST", "chat/completions", msgspec.json.encode(body)) as response:
            if response.status != 200:
                answer = response.read(_LONGEST_ERROR)
                raise faults.from_answer(self._model_id, response.status, answer, self._input_tokens)
            for data in _event_data(response):
                chunk = read_chunk(data)
                if chunk.error or chunk.object == "error":
                    raise faults.from_answer(self._model_id, None, data.encode(), self._input_tokens)
                body.clear()  # it will not be sent again, and may be large
                if lease and (chunk.text or chunk.usage):
                    lease.is_own = True
                self._arrivals.put(chunk)


def _event_data(response: HTTPResponse) -> Iterator[str]:
    headers = {"Content-Type": response.getheader("Content-Type", "")}
    body = httpx2.Response(200, headers=headers, content=iter(response.read1, b""), request=_REQUEST)
    body.encoding = "utf-8"  # as every event stream is
    for event in httpx2.EventSource(body, max_event_size=MAX_BODY_BYTES):
        if event.data == "[DONE]":
            return
        if event.data:
            yield event.data
