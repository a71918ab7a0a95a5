"""OpenAI Chat Completions."""

from marshmallow import fields

from tokentell.conversation import Part, Role, ToolCall
from tokentell.errors import Uncountable
from tokentell.formats.documents import NOT_COUNTED, file_text
from tokentell.formats.draft import ROLES, Draft
from tokentell.formats.images import image_at
from tokentell.formats.node import Node
from tokentell.formats.request import BodySchema, Nested, Request
from tokentell.formats.tools import (
    custom_arguments,
    custom_tool,
    function_arguments,
    function_tool,
    is_deferred,
    is_hosted,
)

_ROLES: dict[str, Role] = {**ROLES, "tool": "tool", "function": "tool"}


class ChatSchema(BodySchema[Request]):
    model = fields.String(required=True)
    text = fields.String(allow_none=True)
    messages = Nested(allow_none=True)
    tools = Nested(allow_none=True)
    functions = Nested(allow_none=True)

    def read_fields(self, body: Node) -> Request:
        model, text, draft = body.text("model"), body.get("text", str), Draft()
        for tool in body.children("tools"):
            _read_tool(tool, draft)
        for function in body.children("functions"):
            draft.add_tool(function_tool(function))
        for message in body.children("messages"):
            _read_message(message, draft)
        return Request(model, text, None if body.get("messages", list) is None else draft)


def _read_tool(node: Node, draft: Draft) -> None:
    if node.text("type") == "custom":
        draft.add_tool(custom_tool(node.child("custom")), deferred=is_deferred(node))
    elif not is_hosted(node):
        function = node.child("function")
        draft.add_tool(function_tool(function), deferred=is_deferred(node, function))


def _read_message(node: Node, draft: Draft) -> None:
    role = node.choice("role", _ROLES)
    parts = draft.read_content(node, "content", _read_part, in_result=role == "tool")
    if role == "tool":
        draft.add_result(node.text("tool_call_id"), parts, node.path, node.text("name"))
    elif role == "assistant":
        if node.get("audio", dict):
            draft.refuse(f"{node.path}.audio", f"cannot count audio: {NOT_COUNTED}")
        if refusal := node.text("refusal"):
            parts.append(refusal)
        calls = [_read_call(call, draft) for call in node.children("tool_calls")]
        if node.get("function_call", dict):
            calls.append(_function_call("", node.child("function_call"), draft))
        reasoning = node.text("reasoning_content") or node.text("reasoning")
        draft.add_message(role, parts, node.path, node.text("name"), reasoning, calls)
    elif node.get("tool_calls", list):
        raise node.invalid("tool_calls", "Only an assistant message can call tools.")
    else:
        draft.add_message(role, parts, node.path, node.text("name"))


def _read_call(node: Node, draft: Draft) -> ToolCall:
    if node.text("type") == "custom":
        custom = node.child("custom")
        return draft.call(node.text("id"), custom.require("name", str), custom_arguments(custom))
    return _function_call(node.text("id"), node.child("function"), draft)


def _function_call(call_id: str, function: Node, draft: Draft) -> ToolCall:
    return draft.call(call_id, function.require("name", str), function_arguments(function))


def _read_part(part: Node, draft: Draft) -> list[Part]:
    match part.require("type", str):
        case "text" | "refusal" as kind:
            return [part.require(kind, str)]
        case "image_url":
            url = part.fields.get("image_url")
            url = url if isinstance(url, str) else part.child("image_url").require("url", str)
            return [draft.image(image_at, url, part)]
        case "file":
            return [file_text(part.child("file"))]
        case "tool_reference":
            return [draft.mention(part.text("name") or part.require("tool_name", str))]
    raise Uncountable(NOT_COUNTED)
