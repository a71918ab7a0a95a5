"""POST /v1/inspect: where a request's tokens go, and why the cache missed."""

from flask import Blueprint, Response

from tokentell.admission import current_ticket
from tokentell.formats.inspect_request import InspectRequestSchema
from tokentell.formats.json_text import parse_json
from tokentell.inspecting.inspector import Inspector
from tokentell.storage.encrypted import EncryptedStore
from tokentell.storage.references import resolve_fields
from tokentell.storage.responses import StoredResponses
from tokentell.web.auth import cache_id, caller_identity
from tokentell.web.body import json_body, json_reply

PATH = "/v1/inspect"


def blueprint(inspector: Inspector, store: EncryptedStore) -> Blueprint:
    routes, schema = Blueprint("inspect", __name__), InspectRequestSchema()

    @routes.post(PATH)
    def inspect() -> Response:
        asked, stored = schema.read(parse_json(json_body())), StoredResponses(store, caller_identity())
        request = asked.request and resolve_fields(asked.format, asked.request, stored)
        previous = asked.previous and resolve_fields(asked.previous_format, asked.previous, stored)
        reply = json_reply(inspector.answer(asked._replace(request=request, previous=previous), cache_id()))
        current_ticket.get().hold(reply.content_length or 0)  # it can be many times the body
        return reply

    return routes
