"""JSON bodies, in and out."""

import re

import msgspec
from flask import Response, request
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from tokentell.conversation import Json
from tokentell.errors import TooLarge
from tokentell.web.lean import JsonResponse

MAX_BODY_BYTES = 32 << 20

_JSON_TYPE = re.compile(r"application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def json_body() -> bytes:
    """Return the request's body, after checking its content type and size.

    It is read from WSGI itself: Werkzeug copies a large body twice, and cuts a chunked one in silence.
    """
    environ = request.environ
    if not _JSON_TYPE.match(environ.get("CONTENT_TYPE", "")):
        raise UnsupportedMediaType("Expected request with `Content-Type: application/json`")
    declared = int(environ.get("CONTENT_LENGTH") or 0)
    size = MAX_BODY_BYTES + 1 if not declared and environ.get("wsgi.input_terminated") else declared
    try:
        if declared > MAX_BODY_BYTES or len(data := environ["wsgi.input"].read(size)) > MAX_BODY_BYTES:
            raise TooLarge(f"the request body is over the limit of 32 MiB ({MAX_BODY_BYTES} bytes)")
    except (OSError, ParseException) as error:
        raise BadRequest(f"the request body cannot be read: {error}") from None
    return bytes(data)


def json_reply(body: Json, status: int = 200) -> Response:
    return JsonResponse(
        _encode(body) + b"\n", status, content_type="application/json", direct_passthrough=True
    )
