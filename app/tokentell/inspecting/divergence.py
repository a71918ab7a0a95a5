"""Where a request parts from the one before it."""

import json

from tokentell.accounts.prices import Prices, money
from tokentell.caching import diagnosis
from tokentell.caching.blocks import block_hashes, positions, switches
from tokentell.caching.diagnosis import Miss, Place, diagnose
from tokentell.caching.fingerprint import Fingerprint, fingerprint
from tokentell.conversation import Image, Json
from tokentell.counting.marks import common_start
from tokentell.counting.parts import describe_image, describe_message, describe_tool
from tokentell.counting.tokens import joined
from tokentell.inspecting.subject import Subject

_SHARED, _DIFFERING = 40, 80  # characters of an excerpt


def divergence(before: Subject, after: Subject) -> Json | None:
    model = after.model
    miss = diagnose(_fingerprint(before), _fingerprint(after), model.settings.cache_block_tokens)
    if miss is None:
        return None
    switch = _changed_switch(before, after, miss)
    shared, *sides = ("", *switch) if switch else _excerpts(before, after, miss)
    return {
        "cause": miss.cause.name,
        "detail": miss.cause.detail,
        "token": 0
        if switch
        else common_start(positions(model, before.counted), positions(model, after.counted)),
        "place": miss.place and _describe(before, after, miss.place),
        "excerpt": {"shared": shared, "previous": sides[0], "request": sides[1]},
        "cached_tokens_lost": miss.tokens_lost,
        **money("lost", Prices.of(model.settings).saving(miss.tokens_lost) if model.has_prices else None),
    }


def _fingerprint(subject: Subject) -> Fingerprint:
    model, wishes, counted, stretches = subject
    return fingerprint(
        model, counted, wishes, block_hashes(model, counted, wishes, key_id=""), stretches, salt=""
    )


def _changed_switch(before: Subject, after: Subject, miss: Miss) -> list[str] | None:
    """Its two values, for a cause that lies outside the prompt and misses from the first token."""
    if miss.cause is diagnosis.MODEL:
        return [before.model.id, after.model.id]
    if miss.cause not in (diagnosis.OPTIONS, diagnosis.TOOL_CHOICE):
        return None
    values = (switches(s.model, s.counted.conversation, s.wishes) for s in (before, after))
    return [
        json.dumps(options if miss.cause is diagnosis.OPTIONS else choice or "auto")
        for options, choice in values
    ]


def _excerpts(before: Subject, after: Subject, miss: Miss) -> tuple[str, ...]:
    if miss.cause is diagnosis.IMAGE:
        images = before.counted.conversation.images, after.counted.conversation.images
        nth = common_start(*images)
        return "", *(
            f"[image, {describe_image(own[nth])['preview']}]" if own[nth:] else "[no image]" for own in images
        )
    old, new = joined(before.counted.prompt), joined(after.counted.prompt)
    start = common_start(old, new)
    return (
        old[max(start - _SHARED, 0) : start],
        old[start : start + _DIFFERING],
        new[start : start + _DIFFERING],
    )


def _describe(before: Subject, after: Subject, place: Place) -> Json | None:
    subject = before if place.is_in_previous else after
    kind, number, given = subject.stretches[place.position].content
    if kind == "end":  # what changed left no stretch of its own
        return None
    if isinstance(given, Image):
        described = describe_image(given)
    else:
        described = (describe_tool if kind == "tool" else describe_message)(
            subject.counted.conversation, number
        )
    return described | {"in": "previous" if place.is_in_previous else "request"}
