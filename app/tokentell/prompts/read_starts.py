"""Counting again without reading again, where a prompt cannot be prepared turn by turn.

The messages that a body's first items were read into are remembered, and a later body's new turns are added
to them. The prompt is still rendered whole.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from tokentell.conversation import Conversation
from tokentell.errors import TokentellError
from tokentell.formats import item_index
from tokentell.formats.body import Body
from tokentell.formats.json_text import most_values
from tokentell.limits import PDF_TEXT, limit_share
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.growing import start_names, turns_from

# A start ends at least so many items before the last, since clients move their cache hints among those. It is
# moved on once this many follow it, which keeps it among the items that the next split does not skip.
_FEWEST_AFTER, _MOST_AFTER = 6, 20


def read_conversation(cache: PrefixCache, body: Body, key_id: str) -> Conversation:
    """Read a split body, from a start that is remembered for this API key where there is one."""
    names = start_names(body, key_id, "messages")
    for items, start in islice(cache.find(names[:-1]), 1):
        if conversation := _continued(start, body, items):
            if len(body.items) - items > _MOST_AFTER:
                cache.discard(names[items])
                _remember(cache, body, names, conversation)
            return conversation
    conversation = body.whole().conversation()
    if not body.last_mention:  # an item that brings a tool in may lie past the start
        _remember(cache, body, names, conversation)
    return conversation


def _continued(start: Conversation, body: Body, items: int) -> Conversation | None:
    """The start with the items after it, unless they are faulty or near a limit. Reading it whole tells."""
    with suppress(TokentellError):
        if rest := turns_from(body, items):
            size = Counter(start.size) + Counter(rest.size)
            if limit_share(size) < 1:
                return replace(start, messages=start.messages + rest.messages, size=size)
    return None


def _remember(cache: PrefixCache, body: Body, names: list[bytes], conversation: Conversation) -> None:
    """Keep the messages before a late turn that begins an item, and that no earlier item could join."""
    messages = conversation.messages
    for number in reversed(range(1, len(messages))):
        before, turn = messages[number - 1 : number + 1]
        items = item_index(turn.path)
        is_apart = turn.role == "assistant" != before.role and item_index(before.path) == items - 1
        if is_apart and body.known.number < items <= len(body.items) - _FEWEST_AFTER:
            start = replace(conversation, messages=messages[:number])
            cache.put(names[items], start, _bytes_of(body, conversation))
            return


def _bytes_of(body: Body, conversation: Conversation) -> int:
    """An estimate from above: a character takes up to 4 bytes, and a JSON value about 100."""
    return 4 * (len(body.data) + conversation.size.get(PDF_TEXT, 0)) + 100 * most_values(body.data)
