"""Tool definitions and call arguments, where the formats spell them alike."""

from tokentell.conversation import Json, Tool
from tokentell.formats.node import Node

_SCHEMA_FIELDS = ("parameters", "input_schema", "function", "tools")


def is_hosted(node: Node) -> bool:
    """Whether the API's own side would run this tool, so that it has no schema to show the model."""
    return node.text("type") not in ("", "function", "custom") and not any(
        map(node.fields.get, _SCHEMA_FIELDS)
    )


def function_tool(node: Node, schema_field: str = "parameters") -> Tool:
    if node.fields.get(schema_field) is None:
        for other in filter(node.fields.get, _SCHEMA_FIELDS):
            raise node.invalid(schema_field, f"Missing data for required field; `{other}` is another API's.")
    name, description = node.require("name", str), node.get("description", str)
    return Tool(name, description, node.get(schema_field, dict), path=node.path.removesuffix(".function"))


def custom_tool(node: Node) -> Tool:
    """Read a tool that takes free text as a function of one string, described by its grammar."""
    text: Json = {"type": "string"}
    if node.get("format", dict):
        spec = node.child("format")
        grammar = spec.child("grammar") if spec.get("grammar", dict) else spec  # Chat nests it
        if definition := grammar.text("definition"):
            text["description"] = definition
    parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    name, description = node.require("name", str), node.get("description", str)
    return Tool(name, description, parameters, "custom", path=node.path.removesuffix(".custom"))


def called_name(call: Node) -> str:
    return flattened(call.text("namespace"), call.require("name", str))


def flattened(namespace: str, name: str) -> str:
    """The one name that a model sees for a tool in a Responses namespace."""
    return f"{namespace}__{name}" if namespace else name


def custom_arguments(call: Node) -> Json:
    return {"input": call.text("input")}


def function_arguments(call: Node, field: str = "arguments") -> str | Json:
    """Return a call's arguments as they came. Clients send them both as JSON text and already parsed."""
    arguments = call.fields.get(field)
    return arguments if type(arguments) is dict else call.text(field)


def is_deferred(*nodes: Node) -> bool:
    return any(node.get("defer_loading", bool) for node in nodes)
