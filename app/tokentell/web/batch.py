"""POST /v1/tokenize/batch: many texts or conversations for one model, each with its count or its error."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from flask import Blueprint, Response

from tokentell.conversation import Json
from tokentell.datasets.totals import Totals
from tokentell.errors import OverLimit, TokentellError, TooLarge, Uncountable
from tokentell.formats import read_request
from tokentell.formats.batch import BatchSchema
from tokentell.formats.json_text import parse_json
from tokentell.formats.lines import read_line
from tokentell.limits import PROMPT, REQUESTS_WORTH, Limit, utf8_length
from tokentell.models.served import ServedModel
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.text import MAX_TEXT_BYTES, count_texts
from tokentell.web.body import json_body, json_reply
from tokentell.web.errors import error_detail

PATH = "/v1/tokenize/batch"
MAX_ITEMS = 10_000

_SURELY_SHORT = MAX_TEXT_BYTES // 4  # characters


def blueprint(preparer: Preparer) -> Blueprint:
    routes, schema = Blueprint("batch", __name__), BatchSchema()

    @routes.post(PATH)
    def batch() -> Response:
        request = schema.read(parse_json(json_body()))
        model = preparer.catalogue.find(request.model)
        if len(items := request.items) > MAX_ITEMS:
            raise TooLarge(f"a batch holds at most {MAX_ITEMS} items")
        total: Counter[Limit] = Counter()
        results = [
            _result(preparer, model, request.format, item, total) if tokens is None else {"tokens": tokens}
            for item, tokens in zip(items, _count_texts_together(model, items), strict=True)
        ]
        more = {"totals": _totals(preparer, model, results)} if request.totals else {}
        return json_reply({"model": model.id, "results": results, **more})

    return routes


def _count_texts_together(model: ServedModel, items: list[Any]) -> Sequence[int | None]:
    """Count the items that are plain texts in one call to the backend. The others get None."""
    try:
        if set(map(type, items)) == {str} and max(map(len, items)) <= _SURELY_SHORT:
            return count_texts(model, items)
        texts = list(map(_plain_text, items))
        counts = iter(count_texts(model, [text for text in texts if text is not None]))
        return [None if text is None else next(counts) for text in texts]
    except Uncountable:
        return [None] * len(items)  # counting them one by one finds which


def _plain_text(item: Any) -> str | None:
    text = item.get("text") if type(item) is dict and len(item) == 1 else item
    return text if type(text) is str and len(text) <= _SURELY_SHORT else None


def _result(
    preparer: Preparer, model: ServedModel, format_name: str, item: Any, total: Counter[Limit]
) -> Json:
    """Count one item, and return its tokens or its error.

    An item past a limit fails the whole batch: each of 10,000 could take seconds to get there.
    """
    fields = {"text": item} if isinstance(item, str) else item
    try:
        body = {"model": model.id, **fields} if isinstance(fields, dict) else fields
        request = read_line(format_name, item) if format_name else read_request("chat", body)
        if preparer.catalogue.published(request.model or model.id) != model.id:
            raise Uncountable(f"this item names {request.model}, and a batch is for one model")
        if request.builder is None:
            return {"tokens": preparer.count(model, request)}
        _add_up(total, request.builder.size)
        prompt = preparer.prepare_whole(model, request)
        _add_up(total, {PROMPT: utf8_length(prompt.rendered.text)})
        return {"tokens": prompt.tokens}
    except OverLimit:
        raise
    except TokentellError as error:
        status, detail = error_detail(error)
        return {"error": {**detail, "status": status}}


def _totals(preparer: Preparer, model: ServedModel, results: list[Json]) -> Json:
    totals = Totals(model, preparer.engine_info.context_window(model))
    for index, result in enumerate(results):
        if "tokens" in result:
            totals.add(result["tokens"], index=index)
    return totals.json()


def _add_up(total: Counter[Limit], size: dict[Limit, int]) -> None:
    total.update(size)
    for limit in size:
        Limit(limit.most * REQUESTS_WORTH, f"{limit.unit}, in all items together").check(total[limit])
