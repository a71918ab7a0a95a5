"""One generation, from the call to the engine to its row in the usage log."""

import logging
import time
from collections.abc import Callable, Iterator

from tokentell.accounts.ledger import Call, Outcome
from tokentell.accounts.prices import Prices, dollars
from tokentell.counting.tokens import count_text
from tokentell.errors import CallerGone, DatabaseUnavailable, EngineError, TokentellError
from tokentell.exchange import Ended, Event, Usage
from tokentell.gateway.cache import CacheUse
from tokentell.gateway.chunks import Chunk
from tokentell.gateway.gateway import Gateway, Order
from tokentell.gateway.transcript import Transcript

log = logging.getLogger(__name__)

_LOG_LINE = "%s key=%s model=%s input=%d cached=%d output=%d cost=$%.9f"
_LOOK_SECONDS = 0.25  # between looks at whether the caller is still there


class Generation:
    """Iterate `batches`, and `close` it whatever happens."""

    def __init__(
        self, gateway: Gateway, order: Order, cache: CacheUse, has_hung_up: Callable[[], bool]
    ) -> None:
        self._gateway, self._order, self._has_hung_up = gateway, order, has_hung_up
        self._model, self._input = order.model, order.input.tokens
        self._transcript = Transcript()
        self._accepted = self._is_over = False
        self._cache = cache
        caller = order.caller
        self._call = Call(
            caller.request_id, caller.key_id, self._model.id, caller.endpoint, Prices.of(self._model.settings)
        )
        cap = gateway.ledger.admit(self._call, self._input, order.most_usage())
        self._stream = gateway.engines.stream(self._model, order.body | {"max_tokens": cap}, self._input)
        gateway.metrics.running.inc()

    def batches(self) -> Iterator[list[Event]]:
        """The events, as they arrive. The first batch may be empty, and a later empty one is a silence."""
        try:
            yield from self._relay()
            events = list(self._transcript.finish())
            usage = self._settle("completed")
        except (CallerGone, GeneratorExit):
            self.close()
            raise
        except Exception:
            self._abandon("failed")
            raise
        reason, stop = self._transcript.stop_reason, self._transcript.matched_stop
        is_callers = reason == "stop" and stop in self._order.wishes.sampling.get("stop", ())
        yield [*events, Ended(reason, str(stop) if is_callers else None, usage)]

    def close(self) -> None:
        if self._is_over:
            return
        try:
            self._receive([], 0)
        except TokentellError:  # the engine had failed first
            self._abandon("failed")
        else:
            self._abandon("hung_up" if self._accepted or self._stream.was_delivered else "failed")

    def _abandon(self, outcome: Outcome) -> None:
        """If the database is down, the row stays unfinished, and its hold runs out."""
        try:
            self._settle(outcome)
        except DatabaseUnavailable as error:
            log.error("a call was not settled: %s", error)

    def _relay(self) -> Iterator[list[Event]]:
        heartbeat = self._gateway.heartbeat_seconds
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
            if is_over:
                return
            if self._accepted:
                self._seen()  # after the first bytes, and in time for this key's next request
            if now - looked >= _LOOK_SECONDS:
                looked = now
                if self._has_hung_up():
                    raise CallerGone

    def _receive(self, events: list[Event], seconds: float) -> bool:
        """Adds the events of what has arrived, and tells whether the reply is over."""
        for arrival in self._stream.take(seconds):
            if isinstance(arrival, Chunk):
                self._accepted = True
                events.extend(self._transcript.add(arrival))
            elif self._transcript.is_whole(ended_cleanly=arrival is None):
                return True
            else:
                raise arrival or EngineError("the engine broke off its reply")
        return False

    def _seen(self) -> int:
        return self._cache.seen(accepted=self._accepted)

    def _settle(self, outcome: Outcome) -> Usage:
        gateway, call, engine = self._gateway, self._call, self._transcript.usage
        was_running, self._is_over = not self._is_over, True
        try:
            self._stream.close()
            usage = self._usage(outcome)
            cost = gateway.ledger.settle(call, outcome, usage, (engine.prompt_tokens, engine.cached))
        finally:
            gateway.ledger.forget(call)
            gateway.metrics.running.dec(was_running)
        gateway.metrics.settled(call.model, outcome, usage, cost)
        log.info(_LOG_LINE, outcome, call.key_id, call.model, *usage[:3], dollars(cost))
        if outcome == "completed" and not self._model.is_closed:
            self._watch()
        return usage

    def _usage(self, outcome: Outcome) -> Usage:
        engine = self._transcript.usage
        if self._model.is_closed:
            return Usage(engine.prompt_tokens or 0, 0, engine.completion_tokens or 0, engine.reasoning or 0)
        reported = max(engine.completion_tokens or 0, 0) if outcome == "completed" else 0
        output = reported or self._count_output("text", "reasoning", "call")
        reasoning = min(max(engine.reasoning or 0, 0) or self._count_output("reasoning"), output)
        if outcome == "completed":
            reused = self._input * (engine.cached or 0) // max(engine.prompt_tokens or self._input, 1)
            return Usage(self._input, max(min(self._seen(), reused), 0), output, reasoning)
        return Usage(self._input, self._seen() if outcome == "hung_up" else 0, output, reasoning)

    def _count_output(self, *kinds: str) -> int:
        return sum(
            count_text(self._model, b.name + b.text) for b in self._transcript.blocks if b.kind in kinds
        )

    def _watch(self) -> None:
        wishes, engine = self._order.wishes, self._transcript.usage
        has_images = self._order.conversation.images
        if not (wishes.thinking or wishes.tool_choice or wishes.response_format or has_images):
            self._gateway.watch.compare(self._model.id, self._input, engine)
        if self._seen():
            self._gateway.watch.expect_hit(self._model.id, engine)
