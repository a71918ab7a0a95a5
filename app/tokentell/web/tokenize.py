"""POST /v1/tokenize: a text, or a Chat Completions conversation."""

from flask import Blueprint
from werkzeug.exceptions import RequestEntityTooLarge

from tokentell.conversation import Json
from tokentell.counting.tokens import count_request
from tokentell.formats import FORMATS
from tokentell.models.catalogue import Catalogue
from tokentell.web.body import json_body

PATH = "/v1/tokenize"
MAX_TEXT_BYTES = 4_000_000


def blueprint(catalogue: Catalogue) -> Blueprint:
    routes = Blueprint("tokenize", __name__)

    @routes.post(PATH)
    def tokenize() -> Json:
        request = FORMATS["chat"].read(json_body())
        model = catalogue.find(request.model)
        if request.text and len(request.text.encode()) > MAX_TEXT_BYTES:
            raise RequestEntityTooLarge("text too long")
        return {"model": model.id, "tokens": count_request(model, request)}

    return routes
