"""The headers that tell a router which conversation a call belongs to, and a tracer which request."""

import hmac
import re
from collections.abc import Mapping

from tokentell.conversation import Json
from tokentell.formats.json_text import json_or_none
from tokentell.gateway.request import Caller

_SESSION_HEADERS = (
    "x-session-id",
    "x-claude-code-session-id",
    "thread-id",
    "session-id",
    "x-session-affinity",
)
_AGENT_HEADER = "x-claude-code-agent-id"  # a sub-agent has its parent's session
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TRACESTATE = re.compile(r"[ -~]{1,512}")

CALLERS_HEADERS = (*_SESSION_HEADERS, _AGENT_HEADER, "traceparent", "tracestate")


def engine_headers(caller: Caller, fields: Json, opening: bytes) -> dict[str, str]:
    """`opening` is a hash of how the conversation opens, for a client that names no session."""
    headers = caller.headers
    session = (hint := _hint(headers, fields)) and f"{hint} {headers.get(_AGENT_HEADER, '')}".encode()
    # Keyed, so that it says nothing of the client, and no key can take another's.
    sent = {
        "X-Session-Id": hmac.digest(
            caller.identity.key.encode(), b"session " + (session or opening), "sha256"
        )[:16].hex()
    }
    if _TRACEPARENT.fullmatch(headers.get("traceparent", "")):
        sent["traceparent"] = headers["traceparent"]
        if _TRACESTATE.fullmatch(headers.get("tracestate", "")):
            sent["tracestate"] = headers["tracestate"]
    return sent | {"X-Request-Id": caller.request_id}


def _hint(headers: Mapping[str, str], fields: Json) -> str:
    """The client's own name for its conversation. A user's id is none, since a user has many."""
    user = _field(fields.get("metadata"), "user_id")  # Claude Code's is JSON
    hints = (
        *map(headers.get, _SESSION_HEADERS),
        _field(fields, "session_id"),
        _field(fields, "prompt_cache_key"),
        user and _field(json_or_none(user), "session_id"),
    )
    return next(filter(None, hints), "")


def _field(value: object, name: str) -> str:
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""
