"""Why a generation missed the cache, told from the earlier request that it most resembles."""

from collections.abc import Sequence
from typing import NamedTuple

from tokentell.caching.blocks import common_start
from tokentell.caching.diagnosis import SHORT, Place, diagnose
from tokentell.caching.fingerprint import Fingerprint
from tokentell.events import Loss

NEW, EXPIRED, ENGINE = "new_conversation", "expired", "engine_missed"


class Reuse(NamedTuple):
    """What a prompt could reuse, in tokens, before the engine has said what it did."""

    seen: int
    possible: int = 0  # had nothing changed or expired since the earlier request
    cause: str = NEW  # of any shortfall
    place: str | None = None

    def loss(self, cached: int, slack: int) -> Loss:
        """The whole loss, under the cause of its larger part. The engine may be `slack` short of `seen`."""
        by_request = max(self.possible - self.seen, 0)
        by_engine = self.seen - cached if self.seen - cached > slack else 0
        if by_engine > by_request:
            return Loss(ENGINE, None, by_engine + by_request)
        if by_request or not self.seen or self.cause == NEW:
            return Loss(self.cause, self.place, by_engine + by_request)
        return Loss()


def after_unchanged(earlier_tokens: int, after: Fingerprint, seen: int, block_tokens: int) -> Reuse:
    """The reuse of a prompt that goes on from an earlier one, so that only time can have taken any away."""
    possible = min(earlier_tokens, after.tokens) // block_tokens * block_tokens
    return Reuse(seen, possible, EXPIRED if possible else SHORT.name)


def compare(before: Fingerprint, after: Fingerprint, seen: int, block_tokens: int) -> Reuse:
    reuse = after_unchanged(before.tokens, after, seen, block_tokens)
    has_other_blocks = len(before.blocks) != before.tokens // block_tokens  # their size was changed since
    miss = None if has_other_blocks else diagnose(before, after, block_tokens)
    if not miss or 2 * miss.tokens_lost < reuse.possible - seen:  # the blocks that they share are gone
        return reuse
    place = miss.place and _path(before if miss.place.is_in_previous else after, miss.place)
    return reuse._replace(cause=miss.cause.name, place=place or None)


def most_alike(candidates: Sequence[Fingerprint], after: Fingerprint) -> Fingerprint | None:
    """The request that `after` is a later turn or another try of, if any. A tie goes to the first."""
    contents = [message.content for message in after.history]
    known = set(contents)

    def likeness(before: Fingerprint) -> tuple[int, int, int, bool]:
        earlier = [message.content for message in before.history]
        shared = sum(content in known for content in earlier)
        return common_start(earlier, contents), shared, -len(earlier), before.system == after.system

    best = max((own for own in candidates if not _only_begins_alike(own, after)), key=likeness, default=None)
    # Any two conversations may have a turn in common, such as "Done." and "Go on."
    return best if best and 3 * likeness(best)[1] >= min(len(best.history), len(contents)) else None


def _only_begins_alike(before: Fingerprint, after: Fingerprint) -> bool:
    """Whether these are another question or document in one frame, or the same task for another agent."""
    olds, news = before.history, after.history
    if len(olds) == len(news):
        pairs = zip(olds, news, strict=True)
        if [b.role for a, b in pairs if (a.content, a.images) != (b.content, b.images)] == ["user"]:
            return True
    if any(message.role == "assistant" for message in news):
        return False
    is_same_agent = before.system == after.system or (
        before.tools == after.tools and before.system_outline == after.system_outline
    )
    return len(olds) != len(news) or not is_same_agent


def _path(fingerprint: Fingerprint, place: Place) -> str:
    if place.kind == "tool":
        return fingerprint.tool_paths[place.number]
    return fingerprint.messages[place.number].path
