"""POST /v1/inspect: where a request's tokens go, and why the cache missed."""

from flask import Blueprint, Response

from tokentell.formats.inspect_request import InspectRequestSchema
from tokentell.formats.json_text import parse_json
from tokentell.inspecting.inspector import Inspector
from tokentell.web.auth import caller_id
from tokentell.web.body import json_body, json_reply

PATH = "/v1/inspect"


def blueprint(inspector: Inspector) -> Blueprint:
    routes, schema = Blueprint("inspect", __name__), InspectRequestSchema()

    @routes.post(PATH)
    def inspect() -> Response:
        return json_reply(inspector.answer(schema.read(parse_json(json_body())), caller_id()))

    return routes
