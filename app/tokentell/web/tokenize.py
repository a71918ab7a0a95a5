"""POST /v1/tokenize: a text, or a Chat Completions conversation."""

from flask import Blueprint, Response

from tokentell.prompts.preparer import Preparer
from tokentell.web.auth import cache_id
from tokentell.web.body import json_body, json_reply

PATH = "/v1/tokenize"


def blueprint(preparer: Preparer) -> Blueprint:
    routes = Blueprint("tokenize", __name__)

    @routes.post(PATH)
    def tokenize() -> Response:
        model = preparer.find_model(body := preparer.read("chat", json_body(), key_id := cache_id()))
        return json_reply({"model": model.id, "tokens": preparer.count_body(model, body, key_id)})

    return routes
