"""The answer to a question about a text or a request."""

from collections.abc import Callable
from dataclasses import dataclass

from tokentell.accounts.prices import Prices, money
from tokentell.caching.blocks import block_hashes
from tokentell.caching.index import PrefixIndex
from tokentell.conversation import Json
from tokentell.counting.parts import breakdown
from tokentell.counting.requests import count_request
from tokentell.counting.tokens import count_conversation, joined, text_prompt
from tokentell.errors import DatabaseUnavailable, OverLimit
from tokentell.exchange import Usage
from tokentell.formats.question import Question
from tokentell.formats.request import Request
from tokentell.inspecting.alternatives import on_models, under_options
from tokentell.inspecting.divergence import divergence
from tokentell.inspecting.subject import Subject, read_subject
from tokentell.limits import LISTED, POSITIONS, PROMPT, REQUESTS_WORTH, fullness, utf8_length
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt


@dataclass
class Inspector:
    catalogue: Catalogue
    context_window: Callable[[ServedModel], int | None]
    index: PrefixIndex

    def answer(self, question: Question, key_id: str | None) -> Json:
        """With no key there is no forecast. Nothing is stored either way."""
        others = [self.catalogue.find(name) for name in question.models]
        if question.text is not None:
            return self._about_text(question, question.text, others)
        assert question.request is not None
        subject = read_subject(self.catalogue, "request", question.format, question.request, question.model)
        model, _, counted, stretches = subject
        _check_work(question, fullness(counted.size))
        answer = self._heading(model, counted.tokens) | {
            "parts": breakdown(model, counted, stretches),
            "forecast": key_id and self._forecast(subject, key_id),
        }
        if question.previous is not None:
            named = "previous", question.previous_format, question.previous, question.model
            answer["divergence"] = divergence(read_subject(self.catalogue, *named), subject)
        if others:
            answer["models"] = on_models(
                others, lambda other: count_conversation(other, counted.conversation).tokens
            )
        if question.options or question.efforts:
            answer["options"] = under_options(model, counted.conversation, question)
        return answer | _included(question, model, counted.prompt, sum(map(len, counted.runs)))

    def _about_text(self, question: Question, text: str, others: list[ServedModel]) -> Json:
        model, request = self.catalogue.find(question.model), Request(question.model, text, None)
        tokens = count_request(model, request)
        _check_work(question, utf8_length(text) / PROMPT.most)
        answer = self._heading(model, tokens) | {
            "parts": [{"type": "text", "tokens": tokens}],
            "forecast": None,
        }
        if others:
            answer["models"] = on_models(others, lambda other: count_request(other, request))
        return answer | _included(question, model, text_prompt(model, text), tokens)

    def _heading(self, model: ServedModel, tokens: int) -> Json:
        window = self.context_window(model)
        share = round(tokens / window, 6) if window else None
        return {"model": model.id, "tokens": tokens, "context_window": window, "context_share": share}

    def _forecast(self, subject: Subject, key_id: str) -> Json | None:
        model, wishes, counted, _ = subject
        if counted.tokens > POSITIONS.most:
            return None
        try:
            blocks = self.index.known_blocks(block_hashes(model, counted, wishes, key_id))
        except DatabaseUnavailable:  # the rest of the answer is a count, and those go on
            return None
        forecast = {"cached_tokens": (cached := blocks * model.settings.cache_block_tokens)}
        for name, tokens in ("input_cost", cached), ("uncached_input_cost", 0):
            cost = Prices.of(model.settings).cost(Usage(counted.tokens, tokens, 0, 0))
            forecast |= money(name, cost if model.has_prices else None)
        return forecast


def _check_work(question: Question, share_of_limits: float) -> None:
    counts = len(question.models) + len(question.options) + len(question.efforts)
    if counts * share_of_limits > REQUESTS_WORTH:
        most = int(REQUESTS_WORTH / share_of_limits)
        raise OverLimit(
            f"an input this large can be counted on at most {most} other models or options at once"
        )


def _included(question: Question, model: ServedModel, prompt: Prompt, tokens: int) -> Json:
    included: Json = {"prompt": joined(prompt)} if "prompt" in question.include else {}
    if {"ids", "pieces"}.intersection(question.include):
        LISTED.check(tokens)
        ids = model.tokenizer.encode(prompt)
        included |= {"ids": ids} if "ids" in question.include else {}
        included |= {"pieces": model.tokenizer.pieces(ids)} if "pieces" in question.include else {}
    return included
