"""GET /v1/models, in one body that both the OpenAI and the Anthropic SDK accept."""

from flask import Blueprint
from werkzeug.exceptions import NotFound

from tokentell.conversation import Json
from tokentell.errors import UnknownModel
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel
from tokentell.web import batch, count_tokens, input_tokens, tokenize


def blueprint(catalogue: Catalogue) -> Blueprint:
    routes = Blueprint("models", __name__)

    @routes.get("/v1/models")
    def list_models() -> Json:
        items = [_item(model) for model in catalogue]
        first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
        return {"object": "list", "data": items, "has_more": False, "first_id": first, "last_id": last}

    @routes.get("/v1/models/<path:name>")
    def get_model(name: str) -> Json:
        try:
            return _item(catalogue.find(name))
        except UnknownModel as error:
            raise NotFound(str(error)) from None

    return routes


def _item(model: ServedModel) -> Json:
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
        "context_window": model.model.context_window,
        "endpoints": [tokenize.PATH, batch.PATH, count_tokens.PATH, input_tokens.PATH],
    }
