"""POST /v1/responses/input_tokens: an OpenAI Responses request."""

from flask import Blueprint, Response

from tokentell.prompts.preparer import Preparer
from tokentell.storage.encrypted import EncryptedStore
from tokentell.storage.references import resolve_body
from tokentell.storage.responses import StoredResponses
from tokentell.web.auth import cache_id, caller_identity
from tokentell.web.body import json_body, json_reply

PATH = "/v1/responses/input_tokens"


def blueprint(preparer: Preparer, store: EncryptedStore) -> Blueprint:
    routes = Blueprint("input_tokens", __name__)

    @routes.post(PATH)
    def input_tokens() -> Response:
        model = preparer.find_model(body := preparer.read("responses", json_body(), cache_id()))
        body, _ = resolve_body(body, StoredResponses(store, caller_identity()))
        tokens = preparer.count_body(model, body, cache_id())
        return json_reply({"object": "response.input_tokens", "input_tokens": tokens})

    return routes
