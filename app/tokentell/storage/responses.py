"""One key's stored responses.

Each is three records, which are used and so renewed apart: its output by any request that refers to an
item, its input by those that go on from it, and its head only as the last of a chain. The input may hold a
whole conversation, so when room runs out it is mostly unused inputs that go.
"""

import logging
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw

from tokentell.accounts.identity import Identity
from tokentell.conversation import Json
from tokentell.errors import DatabaseUnavailable, NotStored, PreviousResponseNotFound
from tokentell.storage.encrypted import EncryptedStore

log = logging.getLogger(__name__)

_PARTS = ("head", "input", "output")
_RESPONSE_ID = re.compile("resp_[0-9a-f]{24}")
_ITEM_ID = re.compile(r"(?:msg|rs|fc)_([0-9a-f]{24})[0-9]+")


class _Head(msgspec.Struct):
    """A stored format: a change needs a migration, or a default."""

    earlier: list[str]  # the ids of the responses that it went on from, oldest first
    response: dict[str, Raw]  # but for the output


class _Identified(msgspec.Struct):
    id: str


_read_head = msgspec.json.Decoder(_Head).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode
_read_id = msgspec.json.Decoder(_Identified).decode


@dataclass
class StoredResponses:
    """It serves one request, and notes what that reads: `keep` renews those records."""

    store: EncryptedStore
    owner: Identity
    _used: set[str] = field(default_factory=set, init=False)

    def get(self, response_id: str) -> Json:
        if not (records := self._read_all(_names([response_id], "head", "output"))):
            raise NotStored(response_id)
        head, output = records
        return _read_head(head).response | {"output": Raw(output)}

    def delete(self, response_id: str) -> None:
        if not self.store.delete(self.owner, _names([response_id], *_PARTS)):
            raise NotStored(response_id)

    def conversation(self, response_id: str) -> tuple[list[str], list[Raw]]:
        """The ids of the responses up to this one, and all their input and output. No part may be gone."""
        if not (heads := self._read_all(_names([response_id], "head"))):
            raise PreviousResponseNotFound(response_id)
        ids = [*_read_head(heads[0]).earlier, response_id]
        if not (records := self._read_all(_names(ids, "input", "output"))):
            raise PreviousResponseNotFound(response_id, "A part of its conversation is gone.")
        return ids, [item for record in records for item in _read_items(record)]

    def items(self, item_ids: Collection[str]) -> dict[str, Raw]:
        """All items of the responses that these belong to, by their ids."""
        responses = {f"resp_{found[1]}" for found in map(_ITEM_ID.fullmatch, item_ids) if found}
        outputs = self._read(_names(responses, "output")).values()
        return {_read_id(item).id: item for output in outputs for item in _read_items(output)}

    def keep(self, earlier: list[str], items: list[Raw], response: Json) -> bool:
        """Store a response, and tell whether that was done. Its caller gets it either way."""
        values = {"earlier": earlier, "response": response | {"output": None}}, items, response["output"]
        records = dict(zip(_names([response["id"]], *_PARTS), map(msgspec.json.encode, values), strict=True))
        try:
            return self.store.put(self.owner, records, self._used)
        except DatabaseUnavailable as error:
            log.error("a response was not stored: %s", error)
            return False

    def _read(self, names: list[str]) -> dict[str, bytes]:
        records = self.store.get(self.owner, names)
        self._used.update(records)
        return records

    def _read_all(self, names: list[str]) -> list[bytes]:
        """The records in this order, or none if any is gone."""
        records = self._read(names)
        return [records[name] for name in names] if len(records) == len(names) else []


def _names(response_ids: Iterable[str], *parts: str) -> list[str]:
    """The names of these responses' records. An id that was never ours has none."""
    return [f"{own}/{part}" for own in filter(_RESPONSE_ID.fullmatch, response_ids) for part in parts]
