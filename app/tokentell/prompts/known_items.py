"""Remembering where a prepared body's first items lie, so that the next one's split can skip them."""

from tokentell.formats.body import NO_ITEMS, SMALLEST_SPLIT, Body
from tokentell.formats.splicing import KnownItems, start_hashes
from tokentell.prompts.cache import PrefixCache

LAST_ITEMS = 32  # are never skipped, since the next request goes on from among them

_BYTES = 1_500  # that remembering one body's takes


class KnownItemsIndex:
    """Each API key's known items, under the hash of their body's start."""

    def __init__(self, cache: PrefixCache) -> None:
        self._cache = cache

    def find(self, format_name: str, data: bytes, key_id: str) -> KnownItems:
        """The most items that are known of this body."""
        if len(data) < SMALLEST_SPLIT:
            return NO_ITEMS
        owner = _owner(key_id, format_name)
        found = self._cache.find([owner + own for own in start_hashes(data)])
        return next((known for _, known in found), NO_ITEMS)

    def add(self, body: Body, key_id: str) -> None:
        """Call it only once it is prepared, since items that are skipped are not checked again."""
        if new := body.items[body.known.number : -LAST_ITEMS]:
            known = body.known.extended(body.data, new)
            if known.number > body.known.number:
                self._cache.put(_owner(key_id, body.format_name) + known.start_hash(body.data), known, _BYTES)


def _owner(key_id: str, format_name: str) -> bytes:
    return f"{key_id} {format_name}".encode()
