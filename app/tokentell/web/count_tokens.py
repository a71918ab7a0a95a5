"""POST /v1/messages/count_tokens: an Anthropic Messages request."""

from dataclasses import replace

from flask import Blueprint, Response

from tokentell.errors import InvalidField
from tokentell.formats.body import Body
from tokentell.prompts.options import resolve
from tokentell.prompts.preparer import Preparer
from tokentell.web.auth import cache_id
from tokentell.web.body import json_body, json_reply
from tokentell.web.errors import count_tokens_error

PATH = "/v1/messages/count_tokens"


def blueprint(preparer: Preparer) -> Blueprint:
    routes = Blueprint("count_tokens", __name__)
    routes.register_error_handler(Exception, count_tokens_error)

    @routes.post(PATH)
    def count_tokens() -> Response:
        """Count a request, and add `input_tokens_as_sent` where a generation would count otherwise.

        By this endpoint's contract, `thinking` and `tool_choice` do not change `input_tokens`.
        """
        model = preparer.find_model(body := _read(preparer, json_body()))
        as_sent = preparer.prepare_body(model, body, cache_id())
        reply = {"input_tokens": as_sent.tokens}
        options = body.heading.options
        if options.thinking_type or options.tool_choice:
            without, resolved = replace(options, thinking_type="", tool_choice=None), as_sent.rendered.options
            if resolve(model, without, resolved.engine) != resolved:
                reply["input_tokens"] = preparer.count_body(model, body, cache_id(), without)
        if reply["input_tokens"] != as_sent.tokens:
            reply["input_tokens_as_sent"] = as_sent.tokens
        return json_reply(reply)

    return routes


def _read(preparer: Preparer, data: bytes) -> Body:
    """Not even a wrong value in the two fields that have no effect stands in the way of a count."""
    try:
        return preparer.read("messages", data, cache_id())
    except InvalidField:
        return preparer.read("messages", data, cache_id(), ignoring=("thinking", "tool_choice"))
