"""From a request to its prepared prompt: resolve the options, find a remembered start, and prepare."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from tokentell.conversation import Conversation
from tokentell.engines.info import EngineInfo
from tokentell.errors import TokentellError, UnknownModel
from tokentell.formats.body import NO_ITEMS, Body
from tokentell.formats.request import Request
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel
from tokentell.options import PromptOptions
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.images import has_movable_images
from tokentell.prompts.incremental import History
from tokentell.prompts.known_items import KnownItemsIndex
from tokentell.prompts.options import ResolvedOptions, resolve
from tokentell.prompts.piece_counts import count_pieces
from tokentell.prompts.prepare import NOTHING, CannotResume, Prefix, PreparedPrompt, prepare
from tokentell.prompts.read_starts import read_conversation
from tokentell.prompts.render import Rendered, render
from tokentell.prompts.text import count_text_field

_UNREAD = Conversation(())


class ForEngine(NamedTuple):
    """What preparing a prompt takes when it will be sent."""

    salt: str
    window: int | None
    # Refuses what the engine cannot take, and makes images fit to send. Remembered turns have passed it.
    accept: Callable[[Conversation], Conversation]


class Preparer:
    """Every count and every generation goes through one of these. Threads can share it."""

    def __init__(self, catalogue: Catalogue, prefixes: PrefixCache | None = None) -> None:
        self.catalogue, self.engine_info, self._prefixes = catalogue, EngineInfo(), prefixes
        self._known = prefixes and KnownItemsIndex(prefixes)

    def read(self, format_name: str, data: bytes, key_id: str, ignoring: Collection[str] = ()) -> Body:
        """Read a body, without the first items that this API key has had prepared before."""
        known = self._known.find(format_name, data, key_id) if self._known else NO_ITEMS
        return Body(format_name, data, ignoring=ignoring, known=known)

    def find_model(self, body: Body, *, closed_too: bool = False) -> ServedModel:
        try:
            return self.catalogue.find(body.heading.model, closed_too=closed_too)
        except UnknownModel:
            body.whole()  # a fault in the items that were not read comes first
            raise

    def resolve(
        self, model: ServedModel, options: PromptOptions, conversation: Conversation, body: Body | None = None
    ) -> ResolvedOptions:
        """Engines differ only over tools, response formats and final assistant messages.

        So no other count waits to learn the engine's type.
        """
        if (
            (body and body.tools)
            or conversation.tools
            or options.response_format
            or conversation.ends_with_assistant
        ):
            return resolve(model, options, self.engine_info.engine_type(model))
        return resolve(model, options)

    def count(self, model: ServedModel, request: Request) -> int:
        """Count a request that has been read whole."""
        if request.text:
            return count_text_field(model, request.text)
        return self.prepare_whole(model, request).tokens

    def left_out(self, model: ServedModel, request: Request) -> list[str]:
        """Which of "tools" and "calls" a request that could be counted has, and its count lacks."""
        return [] if request.text else model.renderer.left_out(request.conversation())

    def count_body(
        self, model: ServedModel, body: Body, key_id: str, options: PromptOptions | None = None
    ) -> int:
        """Count a body, under other options than its own if they are given."""
        if body.heading.builder is None:
            return self.count(model, body.whole())
        return self.prepare_body(model, body, key_id, options).tokens

    def prepare_whole(self, model: ServedModel, request: Request, start: Prefix = NOTHING) -> PreparedPrompt:
        conversation = request.conversation()
        options = self.resolve(model, request.options, conversation)
        return prepare(model, conversation, options, start)

    def render(self, model: ServedModel, request: Request) -> Rendered:
        conversation = request.conversation()
        return render(model, conversation, self.resolve(model, request.options, conversation))

    def prepare_body(
        self,
        model: ServedModel,
        body: Body,
        key_id: str,
        options: PromptOptions | None = None,
        for_engine: ForEngine | None = None,
    ) -> PreparedPrompt:
        """Prepare a body from the longest start that is remembered for this API key."""
        prompt = self._prepare_body(model, body, key_id, options or body.heading.options, for_engine)
        if self._known:
            self._known.add(body, key_id)
        return prompt

    def _prepare_body(
        self,
        model: ServedModel,
        body: Body,
        key_id: str,
        options: PromptOptions,
        for_engine: ForEngine | None,
    ) -> PreparedPrompt:
        history = None
        if body.items:
            with suppress(TokentellError):  # the faults of the whole body come first
                history = self._history(model, body, self.resolve(model, options, _UNREAD, body), key_id)
        if history and (recalled := history.recall(with_details=bool(for_engine))):
            rest, start = recalled.rest, recalled.start
            # Another engine ends such a prompt otherwise.
            if not rest.ends_with_assistant or self.engine_info.engine_type(model) == "vllm":
                with suppress(CannotResume):
                    return _prepare(model, rest, history.options, start, history, for_engine)
        if history and body.known.number:  # an earlier start may hold
            return self._prepare_body(model, body.with_all_items(), key_id, options, for_engine)
        if self._prefixes and body.items and not (history or for_engine):
            conversation = read_conversation(self._prefixes, body, key_id)
            resolved = self.resolve(model, options, conversation, body)
            remembering = partial(count_pieces, self._prefixes, key_id, model)
            return prepare(model, conversation, resolved, count_pieces=remembering)
        conversation = body.whole().conversation()
        resolved = self.resolve(model, options, conversation, body)
        if history and history.options != resolved:  # its items showed that the engine matters
            history = self._history(model, body, resolved, key_id)
        empty = Prefix.empty_with_details(model, key_id, for_engine.salt) if for_engine else NOTHING
        return _prepare(model, conversation, resolved, empty, history, for_engine)

    def _history(
        self, model: ServedModel, body: Body, options: ResolvedOptions, key_id: str
    ) -> History | None:
        if not (self._prefixes and (boundary := model.turn_boundary)):
            return None
        # An option that spells the opening of a turn would be taken for the end of the stub.
        if msgspec.json.encode(boundary.markup[boundary.lead :])[1:-1] in msgspec.json.encode(options):
            return None
        return History(self._prefixes, body, model, options, key_id)


def _prepare(
    model: ServedModel,
    given: Conversation,
    options: ResolvedOptions,
    start: Prefix,
    history: History | None,
    for_engine: ForEngine | None,
) -> PreparedPrompt:
    """Prepare what follows `start`, and remember its settled turns."""
    conversation, window = (for_engine.accept(given), for_engine.window) if for_engine else (given, None)
    has_links = conversation is not given and model.model.vision  # they may show other images next time
    if conversation is not given and not model.model.vision:
        start = start._replace(has_image_notes=True)
    if not history or has_links or (for_engine and has_movable_images(conversation)):
        return prepare(model, conversation, options, start, window=window)
    prompt = prepare(model, conversation, options, start, choose_cuts=history.cuts, window=window)
    history.remember(prompt)
    return prompt
