"""POST /v1/tokenize: a text, or a Chat Completions conversation."""

from flask import Blueprint, Response

from tokentell.counting.memory import BodyCounter
from tokentell.web.auth import caller_id
from tokentell.web.body import json_body, json_reply

PATH = "/v1/tokenize"


def blueprint(counter: BodyCounter) -> Blueprint:
    routes = Blueprint("tokenize", __name__)

    @routes.post(PATH)
    def tokenize() -> Response:
        count = counter.count("chat", json_body(), caller_id())
        return json_reply({"model": count.model.id, "tokens": count.tokens}, afterwards=count.remember)

    return routes
