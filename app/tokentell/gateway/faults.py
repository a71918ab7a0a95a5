"""An engine's failure, as the error that the caller should get. The details go to the operator's log."""

import logging
import re
from contextlib import suppress
from typing import Any

import httpx2
import msgspec

from tokentell.errors import (
    EngineError,
    EngineRefusal,
    EngineTimeout,
    EngineUnavailable,
    PromptTooLong,
    TokentellError,
)

log = logging.getLogger(__name__)

# vLLM's, SGLang's and llama.cpp's words for a prompt over the window, each with the window.
_OVERFLOW = re.compile(r"(?:maximum context length (?:is|of)|context length|context size) \(?(\d+) tokens")


def from_exception(model_id: str, error: Exception) -> EngineError:
    log.warning("%s: the engine failed: %r", model_id, error)
    match error:
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return EngineUnavailable("the engine cannot be reached")
        case httpx2.TimeoutException():
            return EngineTimeout("the engine was silent for too long")
        case httpx2.NetworkError() | httpx2.RemoteProtocolError():
            return EngineError("the engine broke off its reply")
    return EngineError("the engine's answer is not a Chat Completions stream")


def from_answer(model_id: str, status: int | None, body: Any, input_tokens: int) -> TokentellError:
    """`status` is None for an error inside a stream, which may carry its own."""
    if isinstance(body, bytes):
        with suppress(ValueError, RecursionError):
            body = msgspec.json.decode(body)
    error = body.get("error", body) if isinstance(body, dict) else {}
    error = error if isinstance(error, dict) else {"message": error}
    message = str(error.get("message") or error.get("detail") or "no reason given")[:1000]
    status = status or (error["code"] if isinstance(error.get("code"), int) else 500)
    window = error.get("n_ctx") or ((overflow := _OVERFLOW.search(message)) and int(overflow[1]))
    tokens = error.get("n_prompt_tokens") or input_tokens
    if isinstance(window, int) and isinstance(tokens, int):
        return PromptTooLong(
            max(tokens, window + 1), window
        )  # the engine may have counted the output cap too
    # These are faults of the service's own settings, and would mislead a caller about theirs.
    if 400 <= status < 500 and status not in (401, 402, 403, 404, 405, 407):
        return EngineRefusal(status, message)
    hint = "" if status >= 500 else ". Check engine_url, engine_model and engine_key"
    log.warning("%s: the engine answered %d: %.200r%s", model_id, status, message, hint)
    return (EngineUnavailable if status == 503 else EngineTimeout if status == 504 else EngineError)(
        f"the engine answered with an error ({status})"
    )
