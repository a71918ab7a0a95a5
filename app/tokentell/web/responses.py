"""POST /v1/responses: generation, as OpenAI Responses."""

from flask import Blueprint, Response

from tokentell.gateway.gateway import Gateway
from tokentell.web.generate import generate

PATH = "/v1/responses"


def blueprint(gateway: Gateway) -> Blueprint:
    routes = Blueprint("responses", __name__)

    @routes.post(PATH)
    def responses() -> Response:
        return generate("responses", gateway)

    return routes
