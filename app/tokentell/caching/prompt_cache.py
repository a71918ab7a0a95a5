"""What each key has recently sent, in the database that all workers share: blocks, and fingerprints."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select, text

from tokentell.accounts.database import Database
from tokentell.accounts.statements import run
from tokentell.accounts.tables import fingerprints, landmarks
from tokentell.caching.diagnosis import diagnose
from tokentell.caching.fingerprint import Fingerprint
from tokentell.caching.index import BlockIndex
from tokentell.caching.landmarks import Landmarks
from tokentell.caching.misses import Reuse, after_unchanged, compare, most_alike
from tokentell.events import Diagnosis

REMEMBERED_SECONDS = 7 * 86_400  # for which a conversation that has expired is told from a new one

_PRUNING_SECONDS = 60
_REPLY_ID = re.compile(r"[a-z]+[-_]([0-9a-f]{24})")
_KEEP = insert(fingerprints)
_kept = fingerprints.c
_READ = (
    select(_kept.request_id, _kept.data)
    .where(_kept.request_id.in_(bindparam("ids", expanding=True)), _kept.key_id == bindparam("key"))
    .where(_kept.expires_at > bindparam("now"))
    .order_by(_kept.expires_at.desc())
)
_FIND = select(landmarks).where(
    landmarks.c.hash.in_(bindparam("hashes", expanding=True)), landmarks.c.expires_at > bindparam("now")
)
_LEAVE = text(
    "INSERT INTO landmarks (hash, request_id, tokens, expires_at)"
    " VALUES (:hash, :request_id, :tokens, :expiry)"
    " ON CONFLICT (hash) DO UPDATE"
    " SET request_id = excluded.request_id, tokens = excluded.tokens, expires_at = excluded.expires_at"
)


class _Earlier(NamedTuple):
    """The latest request that left a landmark."""

    request_id: str
    tokens: int


class PromptCache:
    def __init__(self, database: Database, lifetime_seconds: int, most_blocks: int) -> None:
        self.index = BlockIndex(database, lifetime_seconds, most_blocks)
        self._database, self._lifetime = database, lifetime_seconds
        self._next_pruning = 0.0

    def record(self, request_id: str, key_id: str, fingerprint: Fingerprint, block_tokens: int) -> Reuse:
        """Put a prompt that the engine accepted on record, and tell what it could reuse of earlier ones."""
        self._database.fail_fast()
        now, data, marks = time.time(), msgspec.msgpack.encode(fingerprint), Landmarks.of(fingerprint, key_id)
        with self._database.writing(f"the prompts of {key_id}", durable=False) as (connection, _):
            seen = self.index.record(connection, fingerprint.blocks) * block_tokens
            row = {"request_id": request_id, "key_id": key_id, "expires_at": now + self._lifetime}
            run(connection, _KEEP, row | {"data": data})
            found = self._swap_landmarks(connection, marks, _Earlier(request_id, fingerprint.tokens))
        self._prune_when_due()
        return self._reuse(key_id, fingerprint, marks, found, seen, block_tokens)

    def diagnose(self, reply_id: str, key_id: str, after: Fingerprint, block_tokens: int) -> Diagnosis:
        """Compare a prompt with that of an earlier reply to the same key."""
        if not (
            (named := _REPLY_ID.fullmatch(reply_id)) and (found := self._find([f"req_{named[1]}"], key_id))
        ):
            return Diagnosis("not found")
        if not (before := found.popitem()[1]):
            return Diagnosis("unavailable")
        miss = diagnose(before, after, block_tokens)
        return Diagnosis("compared", miss.cause, miss.tokens_lost) if miss else Diagnosis("compared")

    def _swap_landmarks(self, connection: Connection, marks: Landmarks, own: _Earlier) -> dict[int, _Earlier]:
        """Find the requests that left these landmarks, and leave this one's."""
        now = time.time()
        rows = run(connection, _FIND, {"hashes": marks.sought, "now": now})
        expiries = dict.fromkeys(marks.left, now + self._lifetime)
        expiries[marks.history[0]] += REMEMBERED_SECONDS
        run(connection, _LEAVE, *(own._asdict() | {"hash": h, "expiry": e} for h, e in expiries.items()))
        return {mark: _Earlier(request_id, tokens) for mark, request_id, tokens, _ in rows}

    def _reuse(
        self,
        key_id: str,
        after: Fingerprint,
        marks: Landmarks,
        found: dict[int, _Earlier],
        seen: int,
        block_tokens: int,
    ) -> Reuse:
        """Fingerprints are read only if there is a loss to explain, or the earlier request is in doubt."""
        if given := next(filter(None, map(found.get, marks.given)), None):
            reuse = after_unchanged(given.tokens, after, seen, block_tokens)
            before = (
                self._find([given.request_id], key_id).get(given.request_id)
                if reuse.possible > seen
                else None
            )
            return compare(before, after, seen, block_tokens) if before else reuse
        recent = self._find({own.request_id for own in found.values()}, key_id)
        same = [found[mark] for mark in marks.history if mark in found]
        if same and not any(own.request_id in recent for own in same):
            return after_unchanged(same[0].tokens, after, seen, block_tokens)
        before = most_alike(list(filter(None, recent.values())), after)
        return compare(before, after, seen, block_tokens) if before else Reuse(seen)

    def _find(self, request_ids: Collection[str], key_id: str) -> dict[str, Fingerprint | None]:
        """The fingerprints that are still kept, newest first. Another version's is None."""
        found: dict[str, Fingerprint | None] = {}
        if not request_ids:
            return found
        with self._database.reading() as connection:
            rows = run(connection, _READ, {"ids": list(request_ids), "key": key_id, "now": time.time()})
        for request_id, data in rows:
            found[request_id] = None
            with suppress(msgspec.ValidationError):
                found[request_id] = msgspec.msgpack.decode(data, type=Fingerprint)
        return found

    def _prune_when_due(self) -> None:
        self.index.prune_when_due()
        if (now := time.time()) >= self._next_pruning:
            self._next_pruning = now + _PRUNING_SECONDS
            # Waiting for a landmark that is being renewed could be a deadlock.
            old = (
                select(landmarks.c.hash)
                .where(landmarks.c.expires_at <= now)
                .with_for_update(skip_locked=True)
            )
            with self._database.writing("pruning", durable=False) as (connection, _):
                connection.execute(delete(fingerprints).where(fingerprints.c.expires_at <= now))
                connection.execute(delete(landmarks).where(landmarks.c.hash.in_(old)))
