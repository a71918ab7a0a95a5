"""Calling an engine, and reading its stream in a thread."""

import contextvars
import queue
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import httpx2
import msgspec

from tokentell.conversation import Json
from tokentell.engines import faults
from tokentell.engines.chunks import Chunk, read_chunk
from tokentell.engines.interrupter import Interrupter
from tokentell.errors import EngineUnavailable, TokentellError
from tokentell.models.served import ServedModel

_CONNECT_SECONDS = 5
_LONGEST_ERROR = 1 << 16

Arrival = Chunk | TokentellError | None  # None ends a stream


class EngineClient:
    def __init__(self) -> None:
        # A connection for each call: closing it is the only way to stop an engine's work.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self._transport = httpx2.HTTPTransport(limits=limits, trust_env=False)  # no proxy and no cookies
        self._readers = ThreadPoolExecutor(sys.maxsize)  # made only when needed, and used again

    def stream(self, model: ServedModel, body: Json, input_tokens: int) -> "EngineStream":
        """Start a call. `input_tokens` is for an engine that finds it too long and gives no figure."""
        timeout = httpx2.Timeout(model.settings.engine_timeout, connect=_CONNECT_SECONDS)

        def request(body: Json) -> httpx2.Request:
            return _request(model, "POST", "chat/completions", timeout, msgspec.json.encode(body))

        stream = EngineStream(self._transport, request, model.id, input_tokens)
        self._readers.submit(contextvars.copy_context().run, stream.read, body)  # it has the request's id
        return stream

    def list_models(self, model: ServedModel) -> Any:
        """The engine's own list, or None if it gives none."""
        with suppress(httpx2.HTTPError, ValueError):
            request = _request(model, "GET", "models", httpx2.Timeout(2))
            return msgspec.json.decode(self._transport.handle_request(request).read())
        return None


def _request(
    model: ServedModel, method: str, path: str, timeout: httpx2.Timeout, content: bytes | None = None
) -> httpx2.Request:
    headers = {"Content-Type": "application/json"}
    if model.settings.engine_key:
        headers["Authorization"] = f"Bearer {model.settings.engine_key}"
    url = f"{engine_url(model)}/{path}"
    return httpx2.Request(
        method, url, headers=headers, content=content, extensions={"timeout": timeout.as_dict()}
    )


def engine_url(model: ServedModel) -> str:
    if not model.settings.engine_url:
        raise EngineUnavailable(
            f"{model.id} has no engine. Its operator can set engine_url, input_price and output_price "
            f'under [models."{model.id}"] in the file that TOKENTELL_CONFIG names'
        )
    return model.settings.engine_url.rstrip("/")


class EngineStream:
    """One call. A thread of its own reads it, so that the caller's can notice silence and hang-ups."""

    def __init__(
        self,
        transport: httpx2.HTTPTransport,
        request: Callable[[Json], httpx2.Request],
        model_id: str,
        input_tokens: int,
    ) -> None:
        self._transport, self._request = transport, request
        self._model_id, self._input_tokens = model_id, input_tokens
        self._arrivals: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
        self._interrupter = Interrupter()

    @property
    def was_delivered(self) -> bool:
        return self._interrupter.was_sent

    def take(self, seconds: float) -> list[Arrival]:
        """All that has arrived, waiting that long for the first."""
        try:
            return [
                self._arrivals.get(timeout=seconds),
                *(self._arrivals.get() for _ in range(self._arrivals.qsize())),
            ]
        except queue.Empty:
            return []

    def close(self) -> None:
        self._interrupter.interrupt()

    def read(self, body: Json) -> None:
        """Make the call, and queue what arrives. It blocks until the stream ends or is closed."""
        try:
            try:
                self._call(body)
            except faults.CapTooLarge:  # with no cap the engine fills its window, which is then less
                self._call({name: value for name, value in body.items() if name != "max_tokens"})
            self._arrivals.put(None)
        except TokentellError as error:
            self._arrivals.put(error)
        except Exception as error:
            if not self._interrupter.interrupted:
                self._arrivals.put(faults.from_exception(self._model_id, error))

    def _call(self, body: Json) -> None:
        request = self._request(body)
        request.extensions["trace"] = self._interrupter
        with closing(self._transport.handle_request(request)) as response:
            response.request = request  # as a client would set it
            for chunk in self._chunks(response):
                self._arrivals.put(chunk)

    def _chunks(self, response: httpx2.Response) -> Iterator[Chunk]:
        if response.status_code != 200:
            body = next(response.iter_bytes(_LONGEST_ERROR), b"")
            raise faults.from_answer(self._model_id, response.status_code, body, self._input_tokens)
        for event in httpx2.EventSource(response):
            if event.data == "[DONE]":
                return
            if event.data:
                chunk = read_chunk(event.data)
                if chunk.error or chunk.object == "error":
                    raise faults.from_answer(self._model_id, None, event.data.encode(), self._input_tokens)
                yield chunk
