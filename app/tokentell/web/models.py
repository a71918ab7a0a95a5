"""GET /v1/models, in one body that both the OpenAI and the Anthropic SDK accept."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from flask import Blueprint

from tokentell.accounts.prices import Prices
from tokentell.conversation import Json
from tokentell.engines.info import EngineInfo
from tokentell.errors import UnknownModel
from tokentell.models.served import ServedModel
from tokentell.prompts.preparer import Preparer
from tokentell.web import (
    batch,
    chat_completions,
    count_tokens,
    fit,
    input_tokens,
    inspect,
    messages,
    responses,
    split,
    tokenize,
)
from tokentell.web.errors import NoSuchModel

_COUNTING = (
    tokenize.PATH,
    batch.PATH,
    count_tokens.PATH,
    input_tokens.PATH,
    inspect.PATH,
    fit.PATH,
    split.PATH,
)
GENERATION = (chat_completions.PATH, messages.PATH, responses.PATH)


def blueprint(preparer: Preparer) -> Blueprint:
    routes, catalogue, engines = Blueprint("models", __name__), preparer.catalogue, preparer.engine_info

    @routes.get("/v1/models")
    def list_models() -> Json:
        with ThreadPoolExecutor(16) as pool:  # each may ask an engine for its window
            items = list(pool.map(partial(_item, engines), catalogue.allowed()))
        first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
        return {"object": "list", "data": items, "has_more": False, "first_id": first, "last_id": last}

    @routes.get("/v1/models/<path:name>")
    def get_model(name: str) -> Json:
        try:
            return _item(engines, catalogue.find(name, closed_too=True))
        except UnknownModel as error:
            raise NoSuchModel(error, catalogue) from None

    return routes


def _item(engines: EngineInfo, model: ServedModel) -> Json:
    generates = bool(model.settings.engine_url)
    return {
        "id": model.id,
        "object": "model",
        "type": "model",
        "display_name": model.id,
        "owned_by": model.model.repository.partition("/")[0],
        "created": 0,  # both APIs give the epoch for a release date that is not known
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "aliases": model.settings.aliases,
        "context_window": engines.context_window(model),
        "loaded": model.is_loaded,
        "left_out": model.left_out,
        "endpoints": [*(() if model.is_closed else _COUNTING), *(GENERATION if generates else ())],
        "capabilities": {"prompt_caching": not model.is_closed, "vision": model.model.vision},
        "pricing": _pricing(model),
    }


def _pricing(model: ServedModel) -> Json:
    names = ("input_per_million_usd", "cached_input_per_million_usd", "output_per_million_usd")
    if not model.has_prices:
        return dict.fromkeys(names)
    prices = Prices.of(model.settings)
    values = prices.input, prices.input if model.is_closed else prices.cached, prices.output
    return {name: value / 1000 for name, value in zip(names, values, strict=True)}
