"""POST /v1/responses/input_tokens: an OpenAI Responses request."""

from flask import Blueprint

from tokentell.conversation import Json
from tokentell.counting.tokens import count_request
from tokentell.formats import FORMATS
from tokentell.models.catalogue import Catalogue
from tokentell.web.body import json_body

PATH = "/v1/responses/input_tokens"


def blueprint(catalogue: Catalogue) -> Blueprint:
    routes = Blueprint("input_tokens", __name__)

    @routes.post(PATH)
    def input_tokens() -> Json:
        request = FORMATS["responses"].read(json_body())
        tokens = count_request(catalogue.find(request.model), request)
        return {"object": "response.input_tokens", "input_tokens": tokens}

    return routes
