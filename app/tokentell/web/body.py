"""A request's JSON body, within its limit."""

from typing import Any

from flask import request
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

from tokentell.formats.json_text import parse_json

MAX_BODY_BYTES = 32 << 20


def json_body() -> Any:
    if not request.is_json:
        raise UnsupportedMediaType("Expected request with `Content-Type: application/json`")
    # Werkzeug cuts a chunked body at its limit in silence, so the byte past ours has to be read.
    request.max_content_length = MAX_BODY_BYTES + 1
    if (request.content_length or 0) > MAX_BODY_BYTES or len(data := _read()) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge(f"the request body is over the limit of 32 MiB ({MAX_BODY_BYTES} bytes)")
    return parse_json(data)


def _read() -> bytes:
    try:
        return request.get_data(cache=False)
    except (OSError, ParseException) as error:
        raise BadRequest(f"the request body cannot be read: {error}") from None
