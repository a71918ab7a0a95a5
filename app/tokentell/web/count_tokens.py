"""POST /v1/messages/count_tokens: an Anthropic Messages request."""

from flask import Blueprint

from tokentell.conversation import Json
from tokentell.counting.tokens import count_request
from tokentell.formats import FORMATS
from tokentell.models.catalogue import Catalogue
from tokentell.web.body import json_body
from tokentell.web.errors import anthropic_error

PATH = "/v1/messages/count_tokens"


def blueprint(catalogue: Catalogue) -> Blueprint:
    routes = Blueprint("count_tokens", __name__)
    routes.register_error_handler(Exception, anthropic_error)

    @routes.post(PATH)
    def count_tokens() -> Json:
        request = FORMATS["messages"].read(json_body())
        return {"input_tokens": count_request(catalogue.find(request.model), request)}

    return routes
