"""One generation's dealings with the prompt cache."""

import logging
import re

from tokentell.caching.blocks import block_hashes
from tokentell.caching.diagnosis import diagnose
from tokentell.caching.fingerprint import Fingerprint, fingerprint
from tokentell.counting.layout import layout
from tokentell.counting.tokens import count_conversation
from tokentell.errors import OverLimit
from tokentell.exchange import Diagnosis
from tokentell.gateway.gateway import Gateway, Order

log = logging.getLogger(__name__)

_REPLY_ID = re.compile(r"[a-z]+[-_]([0-9a-f]{24})")


class CacheUse:
    def __init__(self, gateway: Gateway, order: Order) -> None:
        self._gateway, self._order = gateway, order
        self._block_tokens = order.model.settings.cache_block_tokens
        self._hashed: tuple[list[bytes], Fingerprint | None] | None = None
        self._seen: int | None = None

    def diagnosis(self) -> Diagnosis | None:
        """Against the earlier reply that the caller named, if any."""
        if not (reply_id := self._order.wishes.compare_with):
            return None
        named = _REPLY_ID.fullmatch(reply_id)
        if not (after := self._hashes()[1]):
            return Diagnosis("unavailable")
        if not (before := named and self._gateway.recent.find(f"req_{named[1]}", self._order.caller.key_id)):
            return Diagnosis("not found")
        miss = diagnose(before, after, self._block_tokens)
        return Diagnosis("compared", miss.cause, miss.tokens_lost) if miss else Diagnosis("compared")

    def seen(self, *, accepted: bool) -> int:
        """The tokens of the leading blocks that this key had sent before. An accepted prompt joins them."""
        if self._seen is None:
            gateway, caller, (blocks, own) = self._gateway, self._order.caller, self._hashes()
            if self._order.input.remember:
                self._order.input.remember()
            self._seen = gateway.index.known_blocks(blocks) * self._block_tokens
            if accepted and blocks:
                gateway.index.record(blocks)
            if accepted and own:
                gateway.recent.keep(caller.request_id, caller.key_id, own)
        return self._seen

    def _hashes(self) -> tuple[list[bytes], Fingerprint | None]:
        caller, model, wishes, conversation, count, _ = self._order
        if model.is_closed:
            return [], None
        if self._hashed is None:
            counted = count.whole or count_conversation(model, conversation)
            blocks, own = block_hashes(model, counted, wishes, caller.key_id), None
            try:
                own = fingerprint(
                    model, counted, wishes, blocks, layout(model, conversation), caller.cache_salt
                )
            except OverLimit:
                pass
            except Exception:  # a renderer may refuse the marks, which is no reason to lose a reply
                log.warning("%s: this call's cache misses cannot be diagnosed", model.id, exc_info=True)
            self._hashed = blocks, own
        return self._hashed
