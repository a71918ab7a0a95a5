"""Errors as JSON, in the shape that each endpoint's clients expect."""

import logging
from collections.abc import Container
from typing import NamedTuple

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from tokentell.conversation import Json, mend_unicode
from tokentell.errors import (
    CallerGone,
    CannotFit,
    CannotPay,
    Conflict,
    DatabaseUnavailable,
    EngineError,
    EngineRefusal,
    EngineTimeout,
    EngineUnavailable,
    InvalidField,
    InvalidRequest,
    ItemNotFound,
    KeyExpired,
    ModelNotAllowed,
    ModelUnavailable,
    NotStored,
    Overloaded,
    PreviousResponseNotFound,
    PromptTooLong,
    RateLimited,
    TooLarge,
    UnknownKey,
    UnknownModel,
)
from tokentell.models.catalogue import Catalogue
from tokentell.models.lazy import RETRY_SECONDS
from tokentell.web.body import discard_body, json_reply

log = logging.getLogger(__name__)

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


class NoSuchModel(NotFound):
    """An unknown model outside a count, which both APIs answer with a 404."""

    def __init__(self, error: UnknownModel, catalogue: Catalogue) -> None:
        super().__init__(f"{error}.{catalogue.suggestion(error.name)} GET /v1/models lists them")


_DETAILS: dict[type, Json] = {
    PromptTooLong: {"code": "context_length_exceeded"},
    CannotFit: {"code": "context_length_exceeded"},
    NoSuchModel: {"code": "model_not_found"},
    CannotPay: {"code": "insufficient_quota"},
    NotStored: {"type": "invalid_request_error"},  # as OpenAI has it, in a 404 too
    ItemNotFound: {"param": "input"},
    PreviousResponseNotFound: {"code": "previous_response_not_found", "param": "previous_response_id"},
}


class _Failure(NamedTuple):
    status: int
    message: str


def answer_errors_in_json(app: Flask) -> None:
    app.register_error_handler(Exception, openai_error)


def openai_error(error: Exception) -> Response:
    return _response(error, anthropic_statuses=())


def anthropic_error(error: Exception) -> Response:
    return _response(error, anthropic_statuses=range(400, 600))


def count_tokens_error(error: Exception) -> Response:
    return _response(error, anthropic_statuses=(400, 500, 503))


def error_detail(error: Exception) -> tuple[int, Json]:
    status, message = _failure(error)
    kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    detail = {"type": kind, "message": mend_unicode(message)}
    for cause, more in _DETAILS.items():
        if isinstance(error, cause):
            detail |= more
    return status, detail


def _response(error: Exception, anthropic_statuses: Container[int]) -> Response:
    status, detail = error_detail(error)
    body = {"type": "error", "error": detail} if status in anthropic_statuses else {"error": detail}
    response = json_reply(body, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif status in (429, 503):
        if request.environ.get("wsgi.input_terminated"):  # or else a read could wait for ever
            discard_body()
        response.headers["Retry-After"] = str(
            error.retry_seconds if isinstance(error, RateLimited) else RETRY_SECONDS
        )
    elif isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(sorted(error.valid_methods or ()))
    return response


def _failure(error: Exception) -> _Failure:
    match error:
        case InvalidField():
            return _Failure(422, f"Failed to deserialize the JSON body into the target type: {error}")
        case UnknownModel():
            endpoint = request.path.removesuffix("/batch").rpartition("/")[2]
            return _Failure(400, f"{endpoint} is available for the hosted open models; {error}")
        case TooLarge():
            return _Failure(413, str(error))
        case NotStored() if not isinstance(error, PreviousResponseNotFound):
            return _Failure(404, str(error))
        case KeyExpired():
            return _Failure(401, str(error))
        case ModelNotAllowed():
            return _Failure(403, str(error))
        case UnknownKey():
            return _Failure(404, str(error))
        case Conflict():
            return _Failure(409, str(error))
        case InvalidRequest():
            return _Failure(400, str(error))
        case CannotPay():
            return _Failure(402, str(error))
        case RateLimited():
            return _Failure(429, str(error))
        case Overloaded():
            return _Failure(503, str(error))
        case ModelUnavailable():  # the loader has logged the cause, which is the operator's business
            return _Failure(503, "token counting is temporarily unavailable for this model")
        case EngineRefusal():
            return _Failure(error.status, str(error))
        case EngineError():
            return _Failure({EngineUnavailable: 503, EngineTimeout: 504}.get(type(error), 502), str(error))
        case CallerGone():
            return _Failure(499, "the caller hung up")
        case DatabaseUnavailable():
            log.error("%s", error)
            return _Failure(503, "the service's database is unavailable just now")
        case NotFound() | MethodNotAllowed() if request.routing_exception:
            return _Failure(error.code or 404, f"no endpoint answers {request.method} {request.path}")
        case HTTPException():
            return _Failure(error.code or 500, error.description or error.name)
    log.error("a request failed", exc_info=error)
    return _Failure(500, "internal error; the service's log has the cause")
