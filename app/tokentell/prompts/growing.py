"""A body that goes on from an earlier one: the names of its starts, and reading only what follows one."""

import msgspec
from xxhash import xxh3_128

from tokentell.conversation import Conversation
from tokentell.formats import item_index
from tokentell.formats.body import Body
from tokentell.formats.splicing import SEED
from tokentell.prompts.turns import stands_alone


def start_names(body: Body, key_id: str, purpose: object) -> list[bytes]:
    """A name for each start of the body, by the number of items that it covers. Skipped items have none."""
    assert body.heading.builder
    shared = xxh3_128(body.heading.builder.fingerprint(), SEED)
    shared.update(msgspec.json.encode((body.format_name, purpose, body.tools)))
    # The id stays outside the hashes, so that not even a collision can cross between API keys.
    owner, hasher = key_id.encode() + shared.digest(), body.known.hasher.copy()
    names = [b""] * (body.known.number + 1)
    for item in body.items[body.known.number :]:
        hasher.update(item)
        names.append(owner + hasher.digest())
    return names


def turns_from(body: Body, first: int) -> Conversation | None:
    """The items from there on, unless they would read otherwise among the earlier ones."""
    if first == len(body.items):
        return Conversation(())
    builder = body.items_from(first).builder
    if builder is None or builder.depends_on_earlier_items:
        return None
    rest = builder.conversation()
    begins_there = item_index(rest.messages[0].path) == first
    return rest if begins_there and stands_alone(rest.messages) else None
