"""One line of a data set: a text, a conversation, or a request in OpenAI's or Anthropic's batch envelope."""

from typing import Any

from tokentell.errors import InvalidRequest, Uncountable
from tokentell.formats import read_request
from tokentell.formats.recognition import AUTO, recognise
from tokentell.formats.request import Request

_FORMATS_BY_URL = {"chat/completions": "chat", "responses": "responses", "messages": "messages"}
_CONTENT = {"messages", "input", "instructions", "text"}
_COLUMNS = {"output", "completion", "response", "chosen", "rejected"}


def read_line(format_name: str, value: Any, *, finished: bool = False) -> Request:
    """Read a parsed line. It need not name a model, and an envelope tells its own format."""
    if isinstance(value, str):
        return Request("", text=[value])
    if isinstance(value, dict):
        format_name, value = _unwrapped(format_name, value)
    format_name, body = recognise(format_name, value)
    if isinstance(body, dict):
        body = body | {"model": body.get("model") or ""}
        body |= {"add_generation_prompt": False, "continue_final_message": None} if finished else {}
    return read_request(format_name, body)


def _as_a_request(line: dict[str, Any]) -> dict[str, Any]:
    """Refuse a training set's columns that a request has no place for. A `text` column repeats `messages`."""
    may_be_a_column = isinstance(line.get("input"), str) and "model" not in line
    others = line.keys() - {"input", "instructions", "tools"} if may_be_a_column else line.keys() & _COLUMNS
    if others:
        raise InvalidRequest(f"`{min(others)}` would go uncounted; name the format to count without it")
    return line | {"text": None} if line.get("messages") else line


def _unwrapped(format_name: str, line: dict[str, Any]) -> tuple[str, Any]:
    if not _CONTENT.isdisjoint(line):
        return format_name, _as_a_request(line) if format_name == AUTO else line
    if "params" in line:
        return "messages", line["params"]
    if "body" not in line:
        if format_name != AUTO:
            return format_name, line
        has = f"; it has {', '.join(map(repr, list(line)[:5]))[:200]}" if line else ""
        raise InvalidRequest(f"it has no `messages`, `input` or `text`, and is no batch request{has}")
    if not (url := str(line.get("url") or "")):
        return format_name, line["body"]
    if (path := url.strip("/").removeprefix("v1/")) not in _FORMATS_BY_URL:
        raise Uncountable(f"url: a request to {url[:100]} is not counted")
    return _FORMATS_BY_URL[path], line["body"]
