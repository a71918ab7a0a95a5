"""The fields of a generation request that lie beside its conversation."""

from typing import Any

from marshmallow import fields, validate

from tokentell.conversation import Json
from tokentell.errors import Unsupported
from tokentell.exchange import Effort, Thinking, Wishes
from tokentell.formats.node import Node
from tokentell.formats.request import BodySchema, Nested
from tokentell.formats.responses import called_name

EFFORTS: dict[str, Effort | None] = {
    "none": None,
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "max",
    "max": "max",
}
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "seed", "stop", "logit_bias", "parallel_tool_calls")
_FORMAT_KINDS = {kind: kind for kind in ("text", "json_object", "json_schema")}
_PENALTIES = ("presence_penalty", "frequency_penalty", "repetition_penalty")


class _Number(fields.Float):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if type(value) not in (int, float):  # marshmallow would take "0.5"
            raise self.make_error("invalid")
        return value


def _integer(minimum: int | None = None) -> fields.Integer:
    return fields.Integer(strict=True, allow_none=True, validate=validate.Range(min=minimum))


def _nested() -> Nested:
    return Nested(allow_none=True)


class _WishesSchema(BodySchema[Wishes]):
    model = fields.String(required=True)
    stream = _nested()
    tool_choice = _nested()
    temperature = _Number(allow_none=True)
    top_p = _Number(allow_none=True)
    top_k = _integer()

    def wishes(self, body: Node, sampling: Json | None = None, **others: Any) -> Wishes:
        given = {name: body.fields.get(name) for name in (*_SAMPLING, *_PENALTIES)} | (sampling or {})
        passed_on = {name: value for name, value in given.items() if value not in (None, [], "")}
        return Wishes(stream=bool(body.get("stream", bool)), sampling=passed_on, **others)


class ChatWishes(_WishesSchema):
    messages = Nested(required=True)
    max_tokens = _integer(1)
    max_completion_tokens = _integer(1)
    n = _integer(1)
    seed = _integer()
    min_p = _Number(allow_none=True)
    presence_penalty = _Number(allow_none=True)
    frequency_penalty = _Number(allow_none=True)
    repetition_penalty = _Number(allow_none=True)
    logit_bias = fields.Dict(allow_none=True)
    modalities = fields.List(fields.String(), allow_none=True)
    stop = _nested()
    parallel_tool_calls = _nested()
    functions = _nested()
    function_call = _nested()
    response_format = _nested()
    reasoning_effort = _nested()
    thinking = _nested()
    chat_template_kwargs = _nested()
    logprobs = _nested()

    def read_fields(self, body: Node) -> Wishes:
        _refuse("n", (body.fields.get("n") or 1) > 1, "only one choice is generated")
        _refuse("logprobs", body.get("logprobs", bool), "log probabilities are not returned")
        _refuse("modalities", set(body.get("modalities", list) or ()) - {"text"}, "only text is generated")
        stop = body.fields.get("stop")
        parallel = False if body.fields.get("functions") else body.get("parallel_tool_calls", bool)
        return self.wishes(
            body,
            {
                "stop": [stop] if stop and type(stop) is str else _strings(body, "stop"),
                "parallel_tool_calls": parallel,
            },
            max_tokens=body.fields.get("max_completion_tokens") or body.fields.get("max_tokens"),
            thinking=_thinking(self._switch(body), body, "reasoning_effort"),
            tool_choice=_openai_choice(
                body, "function_call" if body.fields.get("function_call") else "tool_choice"
            ),
            response_format=_openai_format(_optional(body, "response_format")),
        )

    def _switch(self, body: Node) -> str:
        """Beside `reasoning_effort`, clients use the makers' `thinking` and the engines' template options."""
        options = _optional(body, "chat_template_kwargs")
        for name in "enable_thinking", "thinking":
            if (is_on := options.get(name, bool)) is not None:
                return "enabled" if is_on else "disabled"
        return _optional(body, "thinking").text("type")


class MessagesWishes(_WishesSchema):
    max_tokens = _integer(1)
    stop_sequences = _nested()
    thinking = _nested()
    output_config = _nested()
    output_format = _nested()
    diagnostics = _nested()

    def read_fields(self, body: Node) -> Wishes:
        choice, output = _optional(body, "tool_choice"), _optional(body, "output_config")
        shape = (
            _optional(output, "format") if output.fields.get("format") else _optional(body, "output_format")
        )
        parallel = False if choice.get("disable_parallel_tool_use", bool) else None
        return self.wishes(
            body,
            {"stop": _strings(body, "stop_sequences"), "parallel_tool_calls": parallel},
            max_tokens=body.fields.get("max_tokens"),
            thinking=_thinking(_optional(body, "thinking").text("type"), output, "effort"),
            tool_choice=self._choice(choice),
            response_format=_openai_format(shape),
            compare_with=_optional(body, "diagnostics").text("previous_message_id"),
        )

    def _choice(self, choice: Node) -> str | Json | None:
        if choice.text("type") == "tool":
            return _forced(choice.require("name", str))
        return (
            choice.choice("type", {"auto": None, "any": "required", "none": "none"})
            if choice.fields
            else None
        )


class ResponsesWishes(_WishesSchema):
    max_output_tokens = _integer(1)
    top_logprobs = _integer(0)
    parallel_tool_calls = _nested()
    reasoning = _nested()
    text = _nested()
    background = _nested()
    prompt_cache_options = _nested()

    def read_fields(self, body: Node) -> Wishes:
        _refuse("background", body.get("background", bool), "nothing is stored to fetch later")
        cache = _optional(body, "prompt_cache_options")
        _refuse(
            "prompt_cache_options.prewarm", cache.get("prewarm", bool), "ask for one output token instead"
        )
        _refuse("top_logprobs", body.fields.get("top_logprobs"), "log probabilities are not returned")
        return self.wishes(
            body,
            {"parallel_tool_calls": body.get("parallel_tool_calls", bool)},
            max_tokens=body.fields.get("max_output_tokens"),
            thinking=_thinking("", _optional(body, "reasoning"), "effort"),
            tool_choice=_openai_choice(body, "tool_choice"),
            response_format=_openai_format(_optional(_optional(body, "text"), "format")),
            compare_with=cache.text("comparison_response_id"),
        )


WISHES: dict[str, BodySchema[Wishes]] = {
    "chat": ChatWishes(),
    "messages": MessagesWishes(),
    "responses": ResponsesWishes(),
}


def _optional(holder: Node, name: str) -> Node:
    return Node({}) if holder.fields.get(name) is None else holder.child(name)


def _strings(holder: Node, name: str) -> list[str]:
    values = holder.get(name, list) if holder.fields.get(name) else None
    if not all(isinstance(value, str) for value in values or ()):
        raise holder.invalid(name, "Not a list of strings.")
    return values or []


def _refuse(name: str, condition: object, reason: str) -> None:
    if condition:
        raise Unsupported(f"`{name}` is not supported: {reason}")


def _thinking(switch: str, holder: Node, effort_field: str) -> Thinking | None:
    asked = holder.text(effort_field)
    effort = holder.choice(effort_field, EFFORTS) if asked else None
    if switch == "disabled" or asked == "none":
        return Thinking("off")
    return Thinking("adaptive" if switch == "adaptive" else "on", effort) if switch or effort else None


def _forced(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def _openai_choice(body: Node, field: str) -> str | Json | None:
    if not isinstance(body.fields.get(field), dict):
        return (
            body.choice(field, {"auto": None, "none": "none", "required": "required"})
            if body.text(field)
            else None
        )
    choice = body.child(field)
    kind = choice.text("type") or "function"
    if kind not in ("function", "custom"):
        raise Unsupported(
            f"`{field}` of type `{kind}` is not supported: only a tool with a schema can be forced"
        )
    return _forced(called_name(choice.child(kind) if kind in choice.fields else choice))  # Chat nests it


def _openai_format(shape: Node) -> Json | None:
    if not shape.fields or (kind := shape.choice("type", _FORMAT_KINDS)) == "text":
        return None
    if kind == "json_object":
        return {"type": kind}
    spec = shape.child(kind) if kind in shape.fields else shape  # Chat nests it
    return {
        "type": kind,
        kind: {"name": spec.text("name") or "output", "schema": spec.require("schema", dict)},
    }
