"""Reading the fields that can change the prompt: thinking, `tool_choice`, structured output, its ending."""

from tokentell.conversation import Json, ToolChoice
from tokentell.formats.node import Node
from tokentell.formats.tools import called_name
from tokentell.options import EFFORTS, NO_OPTIONS, PromptOptions

_CHAT_FIELDS = {
    "thinking",
    "reasoning_effort",
    "chat_template_kwargs",
    "function_call",
    "tool_choice",
    "response_format",
    "continue_final_message",
    "add_generation_prompt",
}
_OPENAI_CHOICES = {"auto": None, "none": "none", "required": "required"}
_ANTHROPIC_CHOICES = {"auto": None, "none": "none", "any": "required"}
_FORMAT_TYPES = {kind: kind for kind in ("text", "json_object", "json_schema")}


def chat_options(body: Node) -> PromptOptions:
    if _CHAT_FIELDS.isdisjoint(body.fields):
        return NO_OPTIONS
    return PromptOptions(
        body.optional_child("thinking").text("type"),
        _effort(body, "reasoning_effort"),
        _template_kwargs(body),
        _openai_choice(body, "function_call" if body.fields.get("function_call") else "tool_choice"),
        _response_format(body.optional_child("response_format")),
        **_ending(body),
    )


def messages_options(body: Node) -> PromptOptions:
    output = body.optional_child("output_config")
    shape = output.child("format") if output.fields.get("format") else body.optional_child("output_format")
    return PromptOptions(
        body.optional_child("thinking").text("type"),
        _effort(output, "effort"),
        _template_kwargs(body),
        _anthropic_choice(body.optional_child("tool_choice")),
        _response_format(shape),
        **_ending(body, continues_by_default=True),
    )


def responses_options(body: Node) -> PromptOptions:
    return PromptOptions(
        "",
        _effort(body.optional_child("reasoning"), "effort"),
        _template_kwargs(body),
        _openai_choice(body, "tool_choice"),
        _response_format(body.optional_child("text").optional_child("format")),
        **_ending(body),
    )


def _ending(body: Node, *, continues_by_default: bool = False) -> dict[str, bool]:
    """Read how the prompt ends, from vLLM's two fields. Clients send both for a prefill."""
    continues = body.get("continue_final_message", bool)
    if not continues and body.get("add_generation_prompt", bool) is False:
        return {"finished": True}
    return {"prefill": continues_by_default if continues is None else continues}


def _effort(holder: Node, name: str) -> str:
    if effort := holder.text(name):
        holder.choice(name, EFFORTS)
    return effort


def _template_kwargs(body: Node) -> Json:
    kwargs = body.optional_child("chat_template_kwargs")
    for switch in "enable_thinking", "thinking":
        kwargs.get(switch, bool)
    return {name: value for name, value in kwargs.fields.items() if value is not None}


def _forced(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def _anthropic_choice(choice: Node) -> ToolChoice:
    if choice.text("type") == "tool":
        return _forced(choice.require("name", str))
    return choice.choice("type", _ANTHROPIC_CHOICES) if choice.fields else None


def _openai_choice(body: Node, name: str) -> ToolChoice:
    """Read an OpenAI tool choice into the Chat Completions spelling.

    A choice of an unknown type keeps only its type: a count passes over it, and a generation refuses it.
    """
    if not isinstance(body.fields.get(name), dict):
        return body.choice(name, _OPENAI_CHOICES) if body.text(name) else None
    choice = body.child(name)
    kind = choice.text("type") or "function"
    if kind not in ("function", "custom"):
        return {"type": kind}
    return _forced(called_name(choice.child(kind) if kind in choice.fields else choice))  # Chat nests it


def _response_format(shape: Node) -> Json | None:
    if not shape.fields or (kind := shape.choice("type", _FORMAT_TYPES)) == "text":
        return None
    if kind == "json_object":
        return {"type": kind}
    spec = shape.child(kind) if kind in shape.fields else shape  # Chat nests it
    return {
        "type": kind,
        kind: {"name": spec.text("name") or "output", "schema": spec.require("schema", dict)},
    }
