"""POST /v1/messages: generation, as Anthropic Messages."""

from flask import Blueprint, Response

from tokentell.gateway.gateway import Gateway
from tokentell.web.errors import anthropic_error
from tokentell.web.generate import generate

PATH = "/v1/messages"


def blueprint(gateway: Gateway) -> Blueprint:
    routes = Blueprint("messages", __name__)
    routes.register_error_handler(Exception, anthropic_error)

    @routes.post(PATH)
    def messages() -> Response:
        return generate("messages", gateway)

    return routes
