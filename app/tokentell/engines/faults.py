"""An engine's failure, as the error that the caller should get."""

import logging
import re
from contextlib import suppress
from http.client import HTTPException
from typing import Any

import msgspec

from tokentell.engines.connection import Unreachable
from tokentell.errors import (
    EngineError,
    EngineRefusal,
    EngineTimeout,
    EngineUnavailable,
    PromptTooLong,
    TokentellError,
)

log = logging.getLogger(__name__)

# vLLM's, SGLang's and llama.cpp's words for a request over the window.
_WINDOW = re.compile(
    r"(?:(?:context (?:length|size)|maximum (?:model|allowed) length)(?: is| of)? \(?"
    r"|max_model_len=|supports at most )(\d+)"
)
_PROMPT = re.compile(
    r"(\d+) (?:input tokens|in the messages|tokens from the input)"
    r"|(?:prompt \(length |[Ii]nput(?: length)? \()(\d+)"
)
_OUTPUT_CAP = re.compile("max_tokens|completion|output tokens")


class CapTooLarge(PromptTooLong):
    """The prompt fits, but by the engine's count the output cap does not."""


def from_exception(model_id: str, error: Exception) -> EngineError:
    """The error for an exception that was raised while the engine was called."""
    cause = error if isinstance(error, OSError) else type(error)  # others may quote the reply
    log.warning("%s: the engine failed: %r", model_id, cause)
    match error:
        case Unreachable():
            return EngineUnavailable("the engine cannot be reached")
        case TimeoutError():
            return EngineTimeout("the engine was silent for too long")
        case OSError() | HTTPException():
            return EngineError("the engine broke off its reply")
    return EngineError("the engine's answer is not a Chat Completions stream")


def from_answer(model_id: str, status: int | None, data: bytes, input_tokens: int) -> TokentellError:
    """The error for an engine's error answer.

    `status` is None for an error inside a stream, which may carry its own.
    """
    body = None
    with suppress(ValueError, RecursionError):
        body = msgspec.json.decode(data)
    error = body.get("error", body) if isinstance(body, dict) else {}
    error = error if isinstance(error, dict) else {"message": error}
    message = str(error.get("message") or error.get("detail") or "no reason given")[:1000]
    status = status or (error["code"] if isinstance(error.get("code"), int) else 500)
    if overflow := _overflow(error, message, input_tokens):
        return overflow
    # These are faults of the service's own settings, and would mislead a caller about theirs.
    if 400 <= status < 500 and status not in (401, 402, 403, 404, 405, 407):
        return EngineRefusal(status, message)
    # Its message can quote the prompt, the reply or its key.
    hint = "check engine_url, engine_model and engine_key" if status < 500 else "see its own log"
    log.warning("%s: the engine answered %d (%.40r); %s", model_id, status, error.get("type"), hint)
    return (EngineUnavailable if status == 503 else EngineTimeout if status == 504 else EngineError)(
        f"the engine answered with an error ({status})"
    )


def _overflow(error: dict[str, Any], message: str, input_tokens: int) -> PromptTooLong | None:
    """The error for an answer that says that the request is over the context window, or None."""
    window = error.get("n_ctx") or ((found := _WINDOW.search(message)) and int(found[1]))
    tokens = error.get("n_prompt_tokens") or (
        (found := _PROMPT.search(message)) and int(found[1] or found[2])
    )
    tokens = tokens if isinstance(tokens, int) else input_tokens
    if not isinstance(window, int):
        return None
    kind = CapTooLarge if tokens < window and _OUTPUT_CAP.search(message) else PromptTooLong
    return kind(max(tokens, window + 1), window)
