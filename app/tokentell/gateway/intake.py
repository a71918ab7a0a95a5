"""From a generation's body to the engine's request: parse, resolve the model and options, and prepare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from tokentell.caching.prompt_cache import PromptCache
from tokentell.conversation import Conversation, Json
from tokentell.engines.connection import engine_url
from tokentell.engines.request import CONTINUE, EngineInput, engine_request
from tokentell.events import Diagnosis, Usage
from tokentell.formats import FORMATS
from tokentell.formats.body import Body
from tokentell.formats.generation_options import GENERATION_OPTIONS
from tokentell.formats.replies import REPLIES
from tokentell.formats.replies.reply import Reply
from tokentell.gateway.engine_body import engine_body, sampling_for
from tokentell.gateway.links import Links
from tokentell.gateway.request import (
    Caller,
    PreparedRequest,
    refuse_idle_continuation,
    refuse_losses,
    refuse_other_engine,
    refuse_unsupported,
)
from tokentell.gateway.session import engine_headers
from tokentell.models.served import ServedModel
from tokentell.options import GenerationOptions
from tokentell.plugin import Quirks
from tokentell.prompts.final_message import can_continue
from tokentell.prompts.images import image_tokens, with_notes_for_images
from tokentell.prompts.part_hashes import opening_hash
from tokentell.prompts.prepare import bare_tools
from tokentell.prompts.preparer import ForEngine, Preparer
from tokentell.storage.encrypted import EncryptedStore
from tokentell.storage.references import resolve_body
from tokentell.storage.responses import StoredResponses


@dataclass
class Intake:
    preparer: Preparer
    cache: PromptCache
    store: EncryptedStore
    links: Links

    def read(self, caller: Caller, format_name: str, data: bytes) -> tuple[PreparedRequest, Reply]:
        """Give the request, and the writer of its reply. Neither keeps the parsed body or the prompt."""
        ignoring, engines = FORMATS[format_name].counting_fields, self.preparer.engine_info
        body = self.preparer.read(format_name, data, caller.cache_id, ignoring)
        options = GENERATION_OPTIONS[format_name].read(fields := body.fields)
        model = self.preparer.find_model(body, closed_too=True)
        engine_url(model)
        engines.insist(model)
        options = replace(options, sampling=sampling_for(engines.engine_type(model), options.sampling))
        body, keep = self._resolve(caller, body, options) if format_name == "responses" else (body, None)

        request = (self._prepare_closed if model.is_closed else self._prepare)(caller, model, body, options)
        diagnosis = self._diagnose(caller, request)
        writer = REPLIES[format_name]
        return request, writer(
            caller.request_id, fields, model.id, request.tools, request.input_tokens, diagnosis, keep
        )

    def _resolve(
        self, caller: Caller, body: Body, options: GenerationOptions
    ) -> tuple[Body, Callable[[Json], bool] | None]:
        """The body with the stored items that it names, and what stores its own response."""
        stored, is_kept = StoredResponses(self.store, caller.identity), options.store and self.store.is_on
        body, resolved = resolve_body(
            body.with_all_items() if is_kept and body.known.number else body, stored
        )
        keep = partial(stored.keep, resolved.earlier, resolved.items)
        return body, keep if is_kept else None

    def _prepare(
        self, caller: Caller, model: ServedModel, body: Body, options: GenerationOptions
    ) -> PreparedRequest:
        window, salt = self.preparer.engine_info.context_window(model), caller.cache_salt
        for_engine = ForEngine(salt, window, partial(self._accept, model, body))
        prompt = self.preparer.prepare_body(model, body, caller.cache_id, for_engine=for_engine)
        refuse_idle_continuation(body, prompt.rendered.conversation.prefill)
        sent, details = engine_body(prompt, body.heading.options, salt, options.sampling), prompt.details
        most = Usage(
            prompt.tokens, 0, _output_cap(model, options, window and window - prompt.whole.text_tokens), 0
        )
        known = prompt.fingerprint(), prompt.whole.image_tokens
        headers = engine_headers(caller, body.heading_fields, details.parts.opening)
        return PreparedRequest(
            caller.cache_id,
            model,
            options,
            details.tools,
            details.engine_input.call_ids,
            sent,
            most,
            headers,
            *known,
        )

    def _prepare_closed(
        self, caller: Caller, model: ServedModel, body: Body, options: GenerationOptions
    ) -> PreparedRequest:
        """A model with no tokenizer has no prompt. Its input is bounded by its bytes: no token is shorter."""
        conversation, asked = self._accept(model, body, body.whole().conversation()), body.heading.options
        content = EngineInput.of_tools(conversation.tools).extended(conversation.messages, Quirks())
        refuse_idle_continuation(body, continues := asked.prefill and can_continue(conversation))
        own: Json = dict(CONTINUE) if continues else {}
        if thinking := asked.thinking:
            own["reasoning_effort"] = thinking.effort if thinking.is_on else "none"
        sent = engine_request(model, content, asked, options.sampling | own)
        images = sum(image_tokens(image) - len(image.data_url) for image in conversation.images)
        cap = _output_cap(model, options, self.preparer.engine_info.context_window(model))
        most = Usage(len(msgspec.json.encode(sent)) + images, 0, cap, 0)
        headers = engine_headers(caller, body.heading_fields, opening_hash(conversation.messages))
        return PreparedRequest(
            caller.cache_id, model, options, bare_tools(conversation), content.call_ids, sent, most, headers
        )

    def _accept(self, model: ServedModel, body: Body, conversation: Conversation) -> Conversation:
        refuse_unsupported(conversation, choice := body.heading.options.tool_choice)
        if not model.is_closed:
            refuse_losses(model, conversation, choice)
            refuse_other_engine(model, self.preparer.engine_info.engine_type(model))
        return self.links.inline(conversation) if model.model.vision else with_notes_for_images(conversation)

    def _diagnose(self, caller: Caller, request: PreparedRequest) -> Diagnosis | None:
        """Compare the request with the earlier reply that its caller named, if any."""
        if not (reply_id := request.options.compare_with):
            return None
        if not request.fingerprint:
            return Diagnosis("unavailable")
        block_tokens = request.model.settings.cache_block_tokens
        return self.cache.diagnose(reply_id, caller.cache_id, request.fingerprint, block_tokens)


def _output_cap(model: ServedModel, options: GenerationOptions, room: int | None) -> int:
    cap = options.max_tokens or model.settings.max_output_tokens
    return min(cap, room) if room else cap
