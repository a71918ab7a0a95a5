"""What all generations share, and what is settled before one starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from tokentell.accounts.accounts import Accounts
from tokentell.accounts.ledger import Ledger
from tokentell.caching.index import PrefixIndex
from tokentell.caching.recent import RecentRequests
from tokentell.conversation import Conversation, Json
from tokentell.counting.memory import Count
from tokentell.counting.tokens import count_conversation, image_tokens
from tokentell.errors import PromptTooLong
from tokentell.exchange import Usage, Wishes
from tokentell.gateway.engine import Engines, engine_url
from tokentell.gateway.links import Links, is_public
from tokentell.gateway.request import check_request, engine_request
from tokentell.gateway.watch import Watch
from tokentell.limits import POSITIONS
from tokentell.metrics import Metrics
from tokentell.models.served import ServedModel
from tokentell.settings import Settings


class Caller(NamedTuple):
    key_id: str
    cache_salt: str
    endpoint: str
    request_id: str


class Order(NamedTuple):
    """A request that is fit to send."""

    caller: Caller
    model: ServedModel
    wishes: Wishes
    conversation: Conversation
    input: Count
    body: Json

    def most_usage(self) -> Usage:
        """Only its engine can count a closed model's input, but no token is shorter than a byte."""
        tokens = self.input.tokens
        if self.model.is_closed:
            images = sum(image_tokens(image) - len(image.data_url) for image in self.conversation.images)
            tokens = len(msgspec.json.encode(self.body)) + images
        return Usage(tokens, 0, self.body["max_tokens"], 0)


@dataclass
class Gateway:
    index: PrefixIndex
    recent: RecentRequests
    ledger: Ledger
    links: Links
    heartbeat_seconds: float
    engines: Engines = field(default_factory=Engines)
    watch: Watch = field(default_factory=Watch)
    metrics: Metrics = field(default_factory=Metrics)

    @classmethod
    def configured(cls, settings: Settings, accounts: Accounts) -> "Gateway":
        index = PrefixIndex(accounts.database, settings.cache_seconds, settings.cache_blocks)
        links = Links((lambda _: True) if settings.private_image_links else is_public)
        return cls(
            index,
            RecentRequests(accounts.database, settings.cache_seconds),
            accounts.ledger,
            links,
            settings.heartbeat_seconds,
        )

    def prepare(
        self,
        caller: Caller,
        model: ServedModel,
        given: Conversation,
        wishes: Wishes,
        count_given: Callable[[], Count],
    ) -> Order:
        engine_url(model)
        check_request(model, given, wishes)
        conversation = self.links.inline(given)
        if model.is_closed:
            count = Count(model, 0)
        elif conversation is given:
            count = count_given()
        else:
            whole = count_conversation(model, conversation)
            count = Count(model, whole.tokens, whole=whole)
        cap = wishes.max_tokens or model.settings.max_output_tokens
        if window := self.engines.context_window(model):
            if count.tokens >= window:  # a prompt that just fills it leaves no room for a reply
                raise PromptTooLong(count.tokens, min(window, count.tokens - 1))
            cap = min(cap, window - count.tokens)
        POSITIONS.check(count.tokens)
        body = engine_request(model, conversation, wishes, cap, caller.cache_salt)
        return Order(caller, model, wishes, conversation, count, body)
