"""The answer of /v1/inspect, about a text or a request."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokentell.accounts.prices import Prices, money
from tokentell.conversation import Json
from tokentell.errors import DatabaseUnavailable, OverLimit
from tokentell.events import Usage
from tokentell.formats.inspect_request import InspectRequest
from tokentell.formats.request import Request
from tokentell.inspecting.alternatives import on_models, under_options
from tokentell.inspecting.divergence import divergence
from tokentell.inspecting.inspected import Inspected, read_inspected
from tokentell.limits import LISTED, PROMPT, REQUESTS_WORTH, utf8_length
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt
from tokentell.prompts.breakdown import breakdown
from tokentell.prompts.images import with_notes_for_images
from tokentell.prompts.prepare import Prefix, prepare
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.render import joined
from tokentell.prompts.text import count_text_field, text_prompt

if TYPE_CHECKING:  # the Python API starts faster without the database
    from tokentell.caching.index import BlockIndex


@dataclass
class Inspector:
    preparer: Preparer
    index: "BlockIndex | None" = None  # for forecasts

    def answer(self, asked: InspectRequest, key_id: str | None) -> Json:
        """With no key there is no forecast. Nothing is stored either way."""
        others = [self.preparer.catalogue.find(name) for name in asked.models]
        if asked.text is not None:
            return self._about_text(asked, asked.text, others)

        def read(field: str, format_name: str, body: Json) -> Inspected:
            return read_inspected(self.preparer, field, format_name, body, asked.model, key_id or "")

        assert asked.request is not None
        model, request, prompt, refusal = inspected = read("request", asked.format, asked.request)
        _check_work(asked, prompt.limit_share())
        answer = self._heading(model, prompt.tokens) | {
            "format": asked.format,
            "parts": breakdown(prompt),
            "left_out": model.renderer.left_out(prompt.rendered.given),
            "forecast": key_id and self._forecast(inspected, key_id),
        }
        if refusal:
            answer["generation_refusal"] = refusal
        if asked.previous is not None:
            answer["divergence"] = divergence(
                read("previous", asked.previous_format, asked.previous), inspected
            )
        if others:
            answer["models"] = on_models(self.preparer, others, request)
        if asked.options or asked.efforts:
            answer["options"] = under_options(inspected, asked)
        return answer | _included(asked, model, prompt.rendered.segments, prompt.whole.text_tokens)

    def _about_text(self, asked: InspectRequest, text: str, others: list[ServedModel]) -> Json:
        model = self.preparer.catalogue.find(asked.model)
        tokens = count_text_field(model, [text])
        _check_work(asked, utf8_length(text) / PROMPT.most)
        answer = self._heading(model, tokens) | {
            "parts": [{"type": "text", "tokens": tokens}],
            "left_out": [],
            "forecast": None,
        }
        if others:
            answer["models"] = on_models(self.preparer, others, Request(asked.model, text=[text]))
        return answer | _included(asked, model, text_prompt(model, text), tokens)

    def _heading(self, model: ServedModel, tokens: int) -> Json:
        window = self.preparer.engine_info.context_window(model)
        share = round(tokens / window, 6) if window else None
        return {"model": model.id, "tokens": tokens, "context_window": window, "context_share": share}

    def _forecast(self, inspected: Inspected, key_id: str) -> Json | None:
        assert self.index
        model, request, prompt, _ = inspected
        if prompt.whole.image_tokens and not model.model.vision:  # it is billed for notes in their places
            sent, start = (
                with_notes_for_images(request.conversation()),
                Prefix.empty_with_details(model, key_id, ""),
            )
            prompt = prepare(model, sent, prompt.rendered.options, start)
        try:
            blocks = self.index.known_blocks(prompt.details.blocks.hashes)
        except DatabaseUnavailable:  # the rest of the answer is a count, and those go on
            return None
        forecast = {"cached_tokens": (cached := blocks * model.settings.cache_block_tokens)}
        for name, tokens in ("input_cost", cached), ("uncached_input_cost", 0):
            cost = Prices.of(model.settings).cost(Usage(prompt.tokens, tokens, 0, 0))
            forecast |= money(name, cost if model.has_prices else None)
        return forecast


def _check_work(asked: InspectRequest, share_of_limits: float) -> None:
    counts = len(asked.models) + len(asked.options) + len(asked.efforts)
    if counts * share_of_limits > REQUESTS_WORTH:
        most = int(REQUESTS_WORTH / share_of_limits)
        raise OverLimit(
            f"an input this large can be counted on at most {most} other models or options at once"
        )


def _included(asked: InspectRequest, model: ServedModel, prompt: Prompt, tokens: int) -> Json:
    included: Json = {"prompt": joined(prompt)} if "prompt" in asked.include else {}
    if {"ids", "pieces"}.intersection(asked.include):
        LISTED.check(tokens)
        ids = model.tokenizer.token_ids(prompt)
        included |= {"ids": ids} if "ids" in asked.include else {}
        included |= {"pieces": model.tokenizer.pieces(ids)} if "pieces" in asked.include else {}
    return included
