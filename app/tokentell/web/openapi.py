"""GET /openapi.json. It needs no key."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files

import msgspec
from flask import Blueprint, Response

from tokentell.conversation import Json
from tokentell.web.body import json_reply

NAME = "openapi"


def blueprint() -> Blueprint:
    routes = Blueprint(NAME, __name__)

    @routes.get("/openapi.json")
    def openapi() -> Response:
        return json_reply(_document())

    return routes


@cache
def _document() -> Json:
    document: Json = msgspec.yaml.decode(files("tokentell.web").joinpath("openapi.yaml").read_bytes())
    document["info"]["version"] = version("tokentell")
    return document
