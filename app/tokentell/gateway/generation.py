"""One running generation: relaying the engine's stream, settling the bill, and recording the prompt."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tokentell.accounts.ledger import Allowance, Call, EngineFigures, Ledger, Outcome
from tokentell.accounts.prices import dollars
from tokentell.caching.misses import Reuse
from tokentell.caching.prompt_cache import PromptCache
from tokentell.engines.chunks import Chunk
from tokentell.engines.client import Arrival, EngineStream
from tokentell.engines.drift import DriftMonitor
from tokentell.engines.transcript import Transcript
from tokentell.errors import CallerGone, CannotPay, DatabaseUnavailable, EngineError, TokentellError
from tokentell.events import Ended, Event, Usage
from tokentell.gateway.bill import Bill
from tokentell.gateway.meter import Meter
from tokentell.gateway.request import PreparedRequest
from tokentell.metrics import Metrics

log = logging.getLogger(__name__)

_LOG_LINE = "%s key=%s model=%s input=%d cached=%d output=%d cost=$%.9f"
_LOOK_SECONDS = 0.25  # between looks at whether the caller is still there


class Recorders(NamedTuple):
    """All that keeps a record of a generation."""

    ledger: Ledger
    cache: PromptCache
    drift: DriftMonitor
    metrics: Metrics


class Line(NamedTuple):
    """The caller's end of a generation."""

    heartbeat_seconds: float
    has_hung_up: Callable[[], bool]
    on_accepted: Callable[[], None]  # the engine has read the request, which is then no longer kept


class Generation:
    """A call that has been admitted and sent. Iterate `batches`, and `close` it whatever happens.

    It may stay open for minutes, so of the request it keeps only figures and hashes.
    """

    def __init__(
        self,
        request: PreparedRequest,
        call: Call,
        allowance: Allowance,
        stream: EngineStream,
        recorders: Recorders,
        line: Line,
    ) -> None:
        self._call, self._stream, self._recorders, self._line = call, stream, recorders, line
        self.is_streamed, self._stops = request.options.stream, request.options.sampling.get("stop", ())
        self._bill = Bill(request.model, request.most_usage)
        self._meter = Meter(
            recorders.ledger, call, request.most_usage, allowance, self._bill.count, self._record_prompt
        )
        self._fingerprint, self._cache_id = request.fingerprint, request.cache_id
        # The engine's own processor decides what an image takes, so such a call has nothing to compare.
        self._is_comparable = bool(request.fingerprint and not request.image_tokens)
        self._transcript = Transcript(request.call_ids)
        self._arrivals: deque[Arrival] = deque()
        self._accepted = self._is_cut = self._is_over = False
        self._seen: int | None = None
        self._reuse: Reuse | None = None
        # The engine's blocks end elsewhere than ours, and the image rule can overstate a photo fourfold.
        self._slack = request.model.settings.cache_block_tokens // 2 + request.image_tokens * 3 // 4
        recorders.metrics.running.inc()

    def batches(self) -> Iterator[list[Event]]:
        """The events, as they arrive. The first batch may be empty, and a later empty one is a silence."""
        try:
            yield from self._relay()
            events = list(self._transcript.finish(is_cut=self._is_cut))
            usage = self._settle("out_of_credit" if self._is_cut else "completed")
        except (CallerGone, GeneratorExit):
            self.close()
            raise
        except Exception:
            self._settle("failed")
            raise
        reason, stop = self._transcript.stop_reason, self._transcript.matched_stop
        yield [*events, Ended(reason, str(stop) if reason == "stop" and stop in self._stops else None, usage)]

    def close(self) -> None:
        if self._is_over:
            return
        try:
            is_over = self._receive([], 0)
        except TokentellError:  # the engine had failed first
            self._settle("failed")
            return
        was_delivered, self._is_cut = self._accepted or self._stream.was_delivered, True
        while was_delivered and not is_over:
            is_over = self._receive([], _LOOK_SECONDS)
        self._settle("hung_up" if was_delivered else "failed")

    def _relay(self) -> Iterator[list[Event]]:
        heartbeat = self._line.heartbeat_seconds
        written = looked = time.monotonic()
        while True:
            events: list[Event] = []
            was_accepted = self._accepted
            try:
                is_over = self._receive(events, min(_LOOK_SECONDS, heartbeat))
            except TokentellError:
                if self._accepted:
                    yield events  # what came before the fault
                raise
            now = time.monotonic()
            if events or self._accepted != was_accepted or now - written >= heartbeat:
                yield events
                written = now
            if self._accepted != was_accepted:
                self._line.on_accepted()
            if is_over:
                return
            is_time_to_look = now - looked >= _LOOK_SECONDS
            if self._accepted and (events or is_time_to_look):
                self._record_prompt()  # after the first token, and in time for this key's next request
            if is_time_to_look:
                looked = now
                if self._line.has_hung_up():
                    raise CallerGone

    def _receive(self, events: list[Event], seconds: float) -> bool:
        """Add the events of what has arrived and is paid for, and tell whether the reply is over.

        Once the reply is cut, a closed model's engine is still read to its end: only it knows the usage.
        """
        if self._is_cut and not self._bill.model.is_closed:
            return True
        self._arrivals.extend(self._stream.take(seconds))
        while self._arrivals:
            arrival = self._arrivals[0]
            if not isinstance(arrival, Chunk):
                if self._is_cut or self._transcript.is_whole(ended_cleanly=arrival is None):
                    return True
                raise arrival or EngineError("the engine broke off its reply")
            self._accepted = True
            if self._is_cut:
                self._transcript.add_usage(arrival)
            elif self._is_paid_for(arrival):
                events.extend(self._transcript.add(arrival))
            else:
                break
            self._arrivals.popleft()
        return False

    def _is_paid_for(self, chunk: Chunk) -> bool:
        try:
            return self._meter.pays_for(self._bill.metered(chunk.text))
        except CannotPay:
            self._is_cut = True
            return False

    def _record_prompt(self) -> int:
        """Put an accepted prompt on record, once. Gives how many of its tokens this key had sent before."""
        if self._seen is None and (fingerprint := self._fingerprint):
            cache, size, self._seen = self._recorders.cache, self._bill.model.settings.cache_block_tokens, 0
            with suppress(DatabaseUnavailable):  # an outage costs the hit at most, and never the reply
                if self._accepted:
                    self._reuse = cache.record(self._call.request_id, self._cache_id, fingerprint, size)
            with suppress(DatabaseUnavailable):
                self._seen = (
                    self._reuse.seen if self._reuse else cache.index.known_blocks(fingerprint.blocks) * size
                )
        return self._seen or 0

    def _settle(self, outcome: Outcome) -> Usage:
        (ledger, _, monitor, metrics), call, engine = self._recorders, self._call, self._transcript.usage
        self._is_over = True
        metrics.running.dec()
        self._stream.close()
        seen = 0 if outcome == "failed" else self._record_prompt()
        usage = self._bill.usage(self._transcript, seen, is_whole=outcome == "completed")
        drift = monitor.compare(call.model, usage.input, engine) if self._is_comparable else None
        loss = self._reuse.loss(usage.cached, self._slack) if self._reuse and outcome != "failed" else None
        figures = EngineFigures(engine.prompt_tokens, engine.cached, drift)
        cost = ledger.settle(call, outcome, usage, figures, loss)
        if loss and loss.cause:
            metrics.missed(call.model, loss, call.prices.saving(loss.tokens))
        metrics.settled(call.model, outcome, usage, cost, drift)
        log.info(_LOG_LINE, outcome, call.key_id, call.model, *usage[:3], dollars(cost))
        if outcome == "completed" and self._seen:
            monitor.expect_hit(call.model, engine)
        return usage
