"""Preparing a growing conversation's settled turns only once.

An agent sends items A B C, and next A B C D E. After the first request, the prefix that was prepared
for A B C is remembered under a hash of those items' bytes. The second request finds it by the same hash,
so only D and E are parsed, rendered and encoded. If the format drops old reasoning and E is a user
message, that prefix no longer holds; an earlier one is used, which was itself followed by a user message.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from tokentell.conversation import Conversation
from tokentell.errors import TokentellError
from tokentell.formats import item_index
from tokentell.formats.body import Body
from tokentell.formats.builder import has_unreadable_part
from tokentell.models.served import ServedModel
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.growing import start_names, turns_from
from tokentell.prompts.options import ResolvedOptions
from tokentell.prompts.prepare import Prefix, PreparedPrompt
from tokentell.prompts.render import Rendered
from tokentell.prompts.turns import Cut, Lookahead, after_stub, cuts_before, lookahead

_MOST_ATTEMPTS = 3


class _Entry(NamedTuple):
    prefix: Prefix
    lookahead: Lookahead  # what followed it when it was rendered
    parent: bytes  # the key of the prefix that it was built on


class Recalled(NamedTuple):
    start: Prefix
    rest: Conversation  # the turns after it, of which there may be none


class History:
    """The remembered prefixes of one request, for one API key, model and set of options."""

    def __init__(
        self, cache: PrefixCache, body: Body, model: ServedModel, options: ResolvedOptions, key_id: str
    ) -> None:
        self._cache, self._body, self._model, self.options = cache, body, model, options
        self._recalled = b""  # the key of the prefix that this request goes on from
        self._keys = start_names(body, key_id, (model.id, options))
        # What is written for these may stand before the reply, where only a turn sets it apart from the stub.
        self._most_items = len(body.items) - bool(options.tool_choice or options.response_format)

    def recall(self, *, with_details: bool) -> Recalled | None:
        """The longest prefix that still holds."""
        found: Lookahead = frozenset()
        known = self._cache.find(self._keys[: self._most_items + 1])
        usable = (
            (items, entry)
            for items, entry in known
            if entry.lookahead >= found
            and (entry.prefix.details if with_details else not entry.prefix.has_image_notes)
        )
        for items, entry in islice(usable, _MOST_ATTEMPTS):
            with suppress(TokentellError):  # reading the whole body reports it
                if rest := turns_from(self._body, items):
                    renderer = self._model.renderer
                    turns = renderer.adapt(after_stub(rest.messages, False)).messages[1:]
                    if (found := lookahead(turns, renderer.quirks)) == entry.lookahead:
                        self._recalled = self._keys[items]
                        if with_details and entry.prefix.details:
                            return Recalled(entry.prefix, replace(rest, tools=entry.prefix.details.tools))
                        return Recalled(entry.prefix._replace(details=None), rest)
        return None

    def cuts(self, rendered: Rendered) -> list[Cut]:
        """The places from which a later request is likely to go on.

        They are the last two settled ends, since a last turn may be tried again, and the last one whose
        prefix would survive further turns like those that have followed it.
        """
        messages, quirks = rendered.conversation.messages, self._model.renderer.quirks
        starts = [number for number, message in enumerate(messages) if message.role == "assistant"]
        wanted = lookahead(messages[starts[0] :], quirks) if starts else frozenset()
        chosen: list[int] = []
        found, looked_from = frozenset[str](), len(messages)
        for end in self._settled_ends(rendered, starts, item_index(self._body.last_mention)):
            if len(chosen) >= 2 and found == wanted:
                break
            found, looked_from = found | lookahead(messages[end:looked_from], quirks), end
            if len(chosen) < 2 or found == wanted:
                chosen.append(end)
        return cuts_before(rendered, chosen)

    def remember(self, prompt: PreparedPrompt) -> None:
        parent = self._recalled
        messages, quirks = prompt.rendered.conversation.messages, self._model.renderer.quirks
        for cut, prefix in prompt.prefixes:
            key = self._keys[self._items_before(prompt.rendered, cut.message)]
            self._put(key, _Entry(prefix, lookahead(messages[cut.message :], quirks), parent))
            parent = key

    def _put(self, key: bytes, entry: _Entry) -> None:
        """Keep an entry, and its parent for a turn that is tried again. The one before that makes room."""
        known, parent = self._cache.get(key), self._cache.get(entry.parent)
        if known and known.prefix.details and known.lookahead == entry.lookahead:
            entry = known  # a count's has no details to put in their place
        older = parent and self._cache.get(parent.parent)
        if older and older.prefix.details and not older.lookahead:
            older = older._replace(prefix=older.prefix._replace(details=None))
            self._cache.put(parent.parent, older, _bytes_of(older))
        self._cache.put(key, entry, _bytes_of(entry))

    def _settled_ends(self, rendered: Rendered, starts: list[int], last_mention: int) -> Iterator[int]:
        """The ends of the turns that the next request is likely to repeat byte for byte, the latest first."""
        body, messages, is_past_hints = self._body, rendered.conversation.messages, False
        for end, start in pairwise([len(messages), *reversed(starts), 0]):
            items = [item_index(message.path) for message in messages[start:end]]
            last = self._items_before(rendered, end) - 1
            if last < max(last_mention, 0):  # a later item brought in a tool, which is written at the top
                return
            if any(map(has_unreadable_part, messages[start:end])):  # a request that ended here is refused
                continue
            # An assistant's item, or one that left no message, could join the item that comes next.
            if max(items, default=-1) == last and messages[end - 1].role != "assistant":
                # Clients move their cache hints to the newest messages on every turn.
                own = body.items[max(min(items), 0) : last + 1]
                is_past_hints = is_past_hints or not any(b'"cache_control"' in bytes(item) for item in own)
                if is_past_hints:
                    yield end

    def _items_before(self, rendered: Rendered, message: int) -> int:
        following = rendered.conversation.messages[message : message + 1]
        return item_index(following[0].path) if following else len(self._body.items)


def _bytes_of(entry: _Entry) -> int:
    """An estimate from above. Prefixes of one conversation share most of it, and each is charged in full."""
    if not (details := entry.prefix.details):
        return 3_300  # several times its size, so that counts alone keep at most 20,000
    parts = len(details.parts.messages) + len(details.tools) + len(details.blocks.hashes)
    parts += len(details.engine_input.call_ids)
    return 1_500 + 500 * parts + 4 * len(details.parts.rest) + details.engine_input.size
