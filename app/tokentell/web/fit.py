"""POST /v1/fit: a request, with its oldest turns dropped until it fits a budget."""

from flask import Blueprint, Response

from tokentell.formats.json_text import parse_json
from tokentell.formats.sizing import FitRequestSchema
from tokentell.prompts.preparer import Preparer
from tokentell.storage.encrypted import EncryptedStore
from tokentell.storage.references import resolve_fields
from tokentell.storage.responses import StoredResponses
from tokentell.trimming.fit import fit
from tokentell.web.auth import caller_identity
from tokentell.web.body import json_body, json_reply

PATH = "/v1/fit"


def blueprint(preparer: Preparer, store: EncryptedStore) -> Blueprint:
    routes, schema = Blueprint("fit", __name__), FitRequestSchema()

    @routes.post(PATH)
    def fit_request() -> Response:
        asked, stored = schema.read(parse_json(json_body())), StoredResponses(store, caller_identity())
        whole = asked._replace(request=resolve_fields(asked.format, asked.request, stored))
        fitted = fit(preparer, whole)
        return json_reply((fitted if fitted.dropped.items else fitted._replace(request=asked.request)).json())

    return routes
