"""POST /v1/messages/count_tokens: an Anthropic Messages request."""

from flask import Blueprint, Response

from tokentell.counting.memory import BodyCounter
from tokentell.web.auth import caller_id
from tokentell.web.body import json_body, json_reply
from tokentell.web.errors import count_tokens_error

PATH = "/v1/messages/count_tokens"


def blueprint(counter: BodyCounter) -> Blueprint:
    routes = Blueprint("count_tokens", __name__)
    routes.register_error_handler(Exception, count_tokens_error)

    @routes.post(PATH)
    def count_tokens() -> Response:
        count = counter.count("messages", json_body(), caller_id())
        return json_reply({"input_tokens": count.tokens}, afterwards=count.remember)

    return routes
