"""Anthropic Messages."""

from marshmallow import fields

from tokentell.conversation import Image, Part, Role, ToolCall
from tokentell.errors import Uncountable
from tokentell.formats.documents import NOT_COUNTED, STORED_FILE, lines, readable_text
from tokentell.formats.draft import ROLES, Draft
from tokentell.formats.images import image_at, image_in_base64
from tokentell.formats.node import Node
from tokentell.formats.request import Nested, RequestSchema
from tokentell.formats.tools import function_arguments, function_tool, is_deferred

_OWNERS: dict[str, Role] = {
    "tool_result": "user",
    "tool_use": "assistant",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
}


class MessagesSchema(RequestSchema):
    model = fields.String(allow_none=True)
    messages = Nested(required=True)
    system = Nested(allow_none=True)
    tools = Nested(allow_none=True)

    def read_conversation(self, body: Node) -> Draft:
        return _Reader().read(body)


class _Reader:
    def __init__(self) -> None:
        self.draft = Draft()

    def read(self, body: Node) -> Draft:
        for tool in body.children("tools"):
            self._read_tool(tool)
        self.draft.add_message("system", self.draft.read_parts(body.parts("system"), self._block), "system")
        for message in body.children("messages"):
            self._read_message(message)
        return self.draft

    def _read_tool(self, tool: Node) -> None:
        if tool.text("type") in ("", "custom") or tool.get("input_schema", dict) is not None:
            self.draft.add_tool(function_tool(tool, "input_schema"), deferred=is_deferred(tool))
        elif tool.text("type") == "function":  # any other kind is a hosted tool
            raise tool.invalid("input_schema", "Missing data for required field. This is an OpenAI tool.")

    def _read_message(self, message: Node) -> None:
        draft, role = self.draft, message.choice("role", ROLES)
        if message.get("tool_calls", list):
            raise message.invalid("tool_calls", "Not a field of this format. Send tool_use blocks.")
        parts: list[Part] = []
        thoughts: list[str] = []
        calls: list[ToolCall] = []
        for block in message.parts("content"):
            kind = block.require("type", str)
            if _OWNERS.get(kind, role) != role:
                draft.refuse(block.path, f"a `{kind}` block belongs in a message of role {_OWNERS[kind]}")
            elif kind == "tool_result":
                result = draft.read_parts(block.parts("content"), self._block, in_result=True)
                draft.add_result(block.text("tool_use_id"), result, block.path)
            elif kind == "tool_use":
                arguments = function_arguments(block, "input")
                calls.append(draft.call(block.text("id"), block.require("name", str), arguments))
            elif kind == "thinking":
                thoughts.append(block.text("thinking"))
            elif kind != "redacted_thinking":
                parts += draft.read_parts([block], self._block)
        draft.add_message(role, parts, message.path, "", lines(*thoughts), calls)

    def _block(self, block: Node) -> list[Part]:
        match block.require("type", str):
            case "text":
                return [block.require("text", str)]
            case "image":
                return [_image(block.child("source"))]
            case "document":
                return self._document(block)
            case "search_result":
                return self._headed([block.text("title"), block.text("source")], block)
            case "tool_reference":
                return [self.draft.mention(block.require("tool_name", str))]
            case "tool_search_tool_result" if "tool_references" in block.child("content").fields:
                return self.draft.read_parts(block.child("content").children("tool_references"), self._block)
            case "mcp_tool_result":
                return self.draft.read_parts(block.parts("content"), self._block, in_result=True)
            case "compaction":
                return [block.text("content")]
            case kind if kind.endswith(("_tool_use", "_tool_result")):
                return [readable_text(block)]
        raise Uncountable(NOT_COUNTED)

    def _document(self, block: Node) -> list[Part]:
        heading, source = [block.text("title"), block.text("context")], block.child("source")
        match source.require("type", str):
            case "text":
                return [lines(*heading, source.require("data", str))]
            case "content":
                return self._headed(heading, source)
            case "file":
                raise Uncountable(STORED_FILE)
        raise Uncountable(f"it is a PDF or a link to one, and {NOT_COUNTED}")

    def _headed(self, heading: list[str], holder: Node) -> list[Part]:
        parts = [part for block in holder.parts("content") for part in self._block(block)]
        texts = [part for part in parts if isinstance(part, str)]
        return [lines(*heading, *texts), *(part for part in parts if isinstance(part, Image))]


def _image(source: Node) -> Image:
    match source.require("type", str):
        case "base64":
            return image_in_base64(source.require("data", str))
        case "url":
            return image_at(source.require("url", str))
        case "file":
            raise Uncountable(STORED_FILE)
    raise Uncountable("its source is neither base64 nor a URL")
