"""The steps of a generation, in order.

parse → resolve the model and options → prepare the prompt → hold funds → stream → settle → record

`Intake` takes the first three steps, `Gateway.start` holds the funds and calls the engine, and `Generation`
does the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tokentell.accounts.accounts import Accounts
from tokentell.accounts.ledger import Allowance, Call, EngineFigures, Ledger
from tokentell.accounts.prices import Prices
from tokentell.admission import current_ticket
from tokentell.caching.prompt_cache import PromptCache
from tokentell.engines.client import EngineClient, EngineStream
from tokentell.engines.drift import DriftMonitor
from tokentell.engines.slots import Slots
from tokentell.errors import CallerGone
from tokentell.events import Usage
from tokentell.formats.replies.reply import Reply
from tokentell.gateway.generation import Generation, Line, Recorders
from tokentell.gateway.intake import Intake
from tokentell.gateway.links import Links, is_public
from tokentell.gateway.request import Caller, PreparedRequest
from tokentell.metrics import Metrics
from tokentell.models.catalogue import Catalogue
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.preparer import Preparer
from tokentell.settings import Settings
from tokentell.storage.encrypted import EncryptedStore


@dataclass
class Gateway:
    """What all of one process's generations share."""

    preparer: Preparer
    cache: PromptCache
    ledger: Ledger
    store: EncryptedStore
    slots: Slots
    links: Links
    heartbeat_seconds: float
    client: EngineClient = field(default_factory=EngineClient)
    drift: DriftMonitor = field(default_factory=DriftMonitor)
    metrics: Metrics = field(default_factory=Metrics)
    _refused: set[str] = field(default_factory=set, init=False)

    @classmethod
    def configured(cls, settings: Settings, catalogue: Catalogue, accounts: Accounts) -> "Gateway":
        return cls(
            Preparer(catalogue, PrefixCache(settings.cache_seconds)),
            PromptCache(accounts.database, settings.cache_seconds, settings.cache_blocks),
            accounts.ledger,
            EncryptedStore(
                accounts.database,
                settings.stored_response_seconds,
                settings.stored_response_bytes if settings.store_responses else 0,
            ),
            Slots(accounts.database),
            Links((lambda _: True) if settings.private_image_links else is_public),
            settings.heartbeat_seconds,
        )

    def reconfigured(self, settings: Settings, catalogue: Catalogue, accounts: Accounts) -> "Gateway":
        """A gateway for other settings. It remembers no start, since a model may now count otherwise."""
        new = self.configured(settings, catalogue, accounts)
        new.preparer.engine_info = self.preparer.engine_info
        return replace(new, slots=self.slots, client=self.client, drift=self.drift, metrics=self.metrics)

    def start(
        self, caller: Caller, format_name: str, data: bytes, has_hung_up: Callable[[], bool]
    ) -> tuple[Generation, Reply]:
        """Take a body as far as the call to the engine. Gives the generation, and the writer of its reply."""
        request, reply = Intake(self.preparer, self.cache, self.store, self.links).read(
            caller, format_name, data
        )
        ticket, model = current_ticket.get(), request.model
        ticket.rest()
        call = Call(caller.request_id, caller.key_id, model.id, caller.endpoint, Prices.of(model.settings))
        allowance, stream = self._admit_and_send(request, call, has_hung_up)

        shrink = partial(ticket.keep_only, ticket.size if reply.keep else reply.size)
        line = Line(self.heartbeat_seconds, has_hung_up, on_accepted=shrink)
        recorders = Recorders(self.ledger, self.cache, self.drift, self.metrics)
        return Generation(request, call, allowance, stream, recorders, line), reply

    def _admit_and_send(
        self, request: PreparedRequest, call: Call, has_hung_up: Callable[[], bool]
    ) -> tuple[Allowance, EngineStream]:
        """Hold the funds, and send the request with the output cap that they pay for, if its caller is there.

        The connection is made meanwhile, except for a key that was refused last time and may be again.
        """
        if has_hung_up():
            raise CallerGone
        stream = None if call.key_id in self._refused else self._connect(request, call)
        try:
            allowance = self.ledger.admit(call, request.input_tokens, request.most_usage)
            try:
                stream = stream or self._connect(request, call)
                if has_hung_up():  # while the database was waited for
                    raise CallerGone
            except BaseException:
                self.ledger.settle(call, "failed", Usage(request.input_tokens, 0, 0, 0), EngineFigures())
                raise
        except BaseException:
            self._refused.add(call.key_id)
            if stream:
                stream.close()
            raise
        self._refused.discard(call.key_id)
        stream.send(request.engine_body | {"max_tokens": allowance.cap})
        return allowance, stream

    def _connect(self, request: PreparedRequest, call: Call) -> EngineStream:
        model, engines, lease = request.model, self.preparer.engine_info, None
        if engines.engine_type(model) == "llama.cpp":
            lease = partial(self.slots.lease, model, engines.slots(model), call)
        return self.client.connect(
            model, request.input_tokens - request.image_tokens, request.engine_headers, lease
        )
