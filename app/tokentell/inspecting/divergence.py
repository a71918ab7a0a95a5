"""Where a request parts from the one before it."""

import json

from tokentell.accounts.prices import Prices, money
from tokentell.caching import diagnosis
from tokentell.caching.blocks import common_start
from tokentell.caching.diagnosis import Miss, Place, diagnose
from tokentell.conversation import Json
from tokentell.events import Cause
from tokentell.inspecting.inspected import Inspected
from tokentell.prompts.breakdown import describe_image, describe_message, describe_tool

_SHARED, _DIFFERING = 40, 80  # characters of an excerpt


def divergence(before: Inspected, after: Inspected) -> Json | None:
    model = after.model
    miss = diagnose(
        before.prompt.fingerprint(), after.prompt.fingerprint(), model.settings.cache_block_tokens
    )
    if miss is None:
        return None
    shared, previous, request = _excerpts(before, after, miss)
    token = common_start(before.prompt.positions(), after.prompt.positions()) if before.model is model else 0
    return {
        "cause": miss.cause.name,
        "detail": miss.cause.detail,
        "token": token,
        "place": miss.place and _describe(before if miss.place.is_in_previous else after, miss.place),
        "excerpt": {"shared": shared, "previous": previous, "request": request},
        "cached_tokens_lost": miss.tokens_lost,
        **money("lost", Prices.of(model.settings).saving(miss.tokens_lost) if model.has_prices else None),
    }


def _excerpts(before: Inspected, after: Inspected, miss: Miss) -> tuple[str, ...]:
    """What the two share, and how each goes on. For a cause outside the messages, its two values."""
    if old := _setting(before, miss.cause):
        return "", old, _setting(after, miss.cause)
    rendered = before.prompt.rendered, after.prompt.rendered
    if miss.place and (nth := miss.place.image) is not None:
        images = (own.conversation.messages[miss.place.number].images[nth:] for own in rendered)
        return "", *(
            f"[image, {describe_image(own[0])['preview']}]" if own else "[no image]" for own in images
        )
    old, new = (own.text for own in rendered)
    start = common_start(old, new)
    shared = old[max(start - _SHARED, 0) : start]
    return shared, old[start : start + _DIFFERING], new[start : start + _DIFFERING]


def _setting(inspected: Inspected, cause: Cause) -> str:
    options = inspected.prompt.rendered.options
    match cause:
        case diagnosis.MODEL:
            return inspected.model.id
        case diagnosis.OPTIONS:
            return json.dumps(options.template)
        case diagnosis.TOOL_CHOICE:
            return json.dumps(options.tool_choice or "auto")
    return ""


def _describe(inspected: Inspected, place: Place) -> Json:
    given = inspected.request.conversation()
    if place.kind == "tool":
        described = describe_tool(given, place.number)
    else:
        message = inspected.prompt.rendered.conversation.messages[place.number]  # as the format has it
        number = next((n for n, own in enumerate(given.messages) if own.path == message.path), 0)
        is_image = place.image is not None
        described = (
            describe_image(message.images[place.image or 0]) if is_image else describe_message(given, number)
        )
    return described | {"in": "previous" if place.is_in_previous else "request"}
