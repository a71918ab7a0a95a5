"""POST /v1/chat/completions: generation, as OpenAI Chat Completions."""

from flask import Blueprint, Response

from tokentell.gateway.gateway import Gateway
from tokentell.web.generate import generate

PATH = "/v1/chat/completions"


def blueprint(gateway: Gateway) -> Blueprint:
    routes = Blueprint("chat_completions", __name__)

    @routes.post(PATH)
    def chat_completions() -> Response:
        return generate("chat", gateway)

    return routes
