"""POST /v1/responses/input_tokens: an OpenAI Responses request."""

from flask import Blueprint, Response

from tokentell.counting.memory import BodyCounter
from tokentell.web.auth import caller_id
from tokentell.web.body import json_body, json_reply

PATH = "/v1/responses/input_tokens"


def blueprint(counter: BodyCounter) -> Blueprint:
    routes = Blueprint("input_tokens", __name__)

    @routes.post(PATH)
    def input_tokens() -> Response:
        count = counter.count("responses", json_body(), caller_id())
        return json_reply(
            {"object": "response.input_tokens", "input_tokens": count.tokens}, afterwards=count.remember
        )

    return routes
