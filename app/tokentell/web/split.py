"""POST /v1/split: a text, in chunks that each fit a budget."""

from flask import Blueprint, Response

from tokentell.formats.json_text import parse_json
from tokentell.formats.sizing import SplitRequestSchema
from tokentell.limits import CHUNKS
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.text import check_text_field
from tokentell.splitting import split
from tokentell.web.body import json_body, json_reply

PATH = "/v1/split"


def blueprint(preparer: Preparer) -> Blueprint:
    routes, schema = Blueprint("split", __name__), SplitRequestSchema()

    @routes.post(PATH)
    def split_text() -> Response:
        asked = schema.read(parse_json(json_body()))
        model = preparer.catalogue.find(asked.model)
        check_text_field([asked.text])
        chunks = split(model, asked.text, asked.max_tokens, CHUNKS)
        return json_reply({"model": model.id, "chunks": [chunk._asdict() for chunk in chunks]})

    return routes
