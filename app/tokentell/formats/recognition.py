"""Telling a body's format from what it holds, for callers who do not name one."""

from collections.abc import Iterator
from typing import Any

from marshmallow import ValidationError, fields, validate

from tokentell.conversation import Json
from tokentell.errors import InvalidRequest
from tokentell.formats import FORMATS

AUTO = "auto"
FORMAT_CHOICE = validate.OneOf([*FORMATS, AUTO])

_MESSAGES_FIELDS = ("system", "stop_sequences", "output_config", "output_format", "anthropic_version")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
_CHAT_FIELDS = ("functions", "response_format", "reasoning_effort", "max_completion_tokens")
_ENDING_FIELDS = ("continue_final_message", "add_generation_prompt")
_RESPONSES_TYPES = ("message", "function_call", "function_call_output", "input_text", "output_text")


class Conversational(fields.Raw):
    """A field that holds a request's body, or a bare list of messages."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, dict | list):
            raise ValidationError("Not an object or a list.")
        return value


def recognise(format_name: str, body: Any) -> tuple[str, Any]:
    """Return a body's format, and the body. A bare list of messages is made one.

    Only "auto" is recognised. Plain messages read alike as Chat Completions and as Messages, except that
    Messages continues a final assistant message. Such a body is refused if it could be either.
    """
    if isinstance(body, list):
        is_input = format_name == "responses" or (format_name == AUTO and _has_type(body, _RESPONSES_TYPES))
        body = {"input" if is_input else "messages": body}
    if format_name != AUTO:
        return format_name, body
    if not isinstance(body, dict):
        return "chat", body  # its reader says what is wrong
    if body.get("messages") is None and _has(body, ("input", "instructions", "previous_response_id")):
        return "responses", body
    if _is_anthropics(body):
        return "messages", body
    if _may_be_a_prefill(body):
        raise InvalidRequest(
            "name the format: this body ends with an assistant's message, which Messages (`messages`) "
            "continues and Chat Completions (`chat`) does not, and nothing in it tells which it is"
        )
    return "chat", body


def _is_anthropics(body: Json) -> bool:
    choice = body.get("tool_choice")
    return (
        _has(body, _MESSAGES_FIELDS)
        or any("input_schema" in tool for tool in _objects(body.get("tools")))
        or (isinstance(choice, dict) and choice.get("type") in ("auto", "any", "tool", "none"))
        or _has_type(body.get("messages"), _MESSAGES_BLOCKS)
    )


def _may_be_a_prefill(body: Json) -> bool:
    """Anthropic requires `max_tokens`, so a body without it is a conversation as data sets hold them."""
    if not _has(body, ("max_tokens",)) or _has(body, ("tools", *_CHAT_FIELDS, *_ENDING_FIELDS)):
        return False
    roles = [message.get("role") for message in _objects(body.get("messages"))]
    return roles[-1:] == ["assistant"] and all(role in ("user", "assistant") for role in roles)


def _has(body: Json, names: tuple[str, ...]) -> bool:
    return any(body.get(name) is not None for name in names)


def _has_type(messages: Any, types: tuple[str, ...]) -> bool:
    """Whether a message, or a part of one, has one of these types."""
    return any(
        own.get("type") in types
        for message in _objects(messages)
        for own in (message, *_objects(message.get("content")))
    )


def _objects(value: Any) -> Iterator[Json]:
    return (item for item in value if isinstance(item, dict)) if isinstance(value, list) else iter(())
