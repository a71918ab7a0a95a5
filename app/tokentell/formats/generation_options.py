"""Reading the fields that matter only to a generation, and refusing those that cannot be honoured."""

from typing import Any

from marshmallow import fields, validate

from tokentell.conversation import Json
from tokentell.errors import Unsupported
from tokentell.formats.node import Node
from tokentell.formats.request import BodySchema, Nested
from tokentell.options import GenerationOptions


class _Number(fields.Float):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if type(value) not in (int, float):  # marshmallow would take "0.5"
            raise self.make_error("invalid")
        return value


def _integer(minimum: int | None = None) -> fields.Integer:
    return fields.Integer(strict=True, allow_none=True, validate=validate.Range(min=minimum))


class _OptionsSchema(BodySchema[GenerationOptions]):
    passed_on: tuple[str, ...] = ("temperature", "top_p", "top_k")  # as they are

    model = fields.String(required=True)
    temperature = _Number(allow_none=True)
    top_p = _Number(allow_none=True)
    top_k = _integer()

    def options(self, body: Node, respelled: Json, **others: Any) -> GenerationOptions:
        given = {name: body.fields.get(name) for name in self.passed_on} | respelled
        sampling = {name: value for name, value in given.items() if value not in (None, [], "")}
        return GenerationOptions(stream=bool(body.get("stream", bool)), sampling=sampling, **others)


class _ChatOptionsSchema(_OptionsSchema):
    passed_on = (
        *_OptionsSchema.passed_on,
        *("min_p", "seed", "logit_bias", "presence_penalty", "frequency_penalty", "repetition_penalty"),
    )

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

    def read_fields(self, body: Node) -> GenerationOptions:
        _refuse("n", (body.fields.get("n") or 1) > 1, "only one choice is generated")
        _refuse("logprobs", body.get("logprobs", bool), "log probabilities are not returned")
        _refuse("modalities", set(body.get("modalities", list) or ()) - {"text"}, "only text is generated")
        stop = body.fields.get("stop")
        stops = [stop] if stop and type(stop) is str else _strings(body, "stop")
        parallel = False if body.fields.get("functions") else body.get("parallel_tool_calls", bool)
        return self.options(
            body,
            {"stop": stops, "parallel_tool_calls": parallel},
            max_tokens=body.fields.get("max_completion_tokens") or body.fields.get("max_tokens"),
        )


class _MessagesOptionsSchema(_OptionsSchema):
    max_tokens = _integer(1)

    def read_fields(self, body: Node) -> GenerationOptions:
        parallel = (
            False if body.optional_child("tool_choice").get("disable_parallel_tool_use", bool) else None
        )
        return self.options(
            body,
            {"stop": _strings(body, "stop_sequences"), "parallel_tool_calls": parallel},
            max_tokens=body.fields.get("max_tokens"),
            compare_with=body.optional_child("diagnostics").text("previous_message_id"),
        )


class _ResponsesOptionsSchema(_OptionsSchema):
    max_output_tokens = _integer(1)
    top_logprobs = _integer(0)

    def read_fields(self, body: Node) -> GenerationOptions:
        _refuse("background", body.get("background", bool), "nothing is stored to fetch later")
        cache = body.optional_child("prompt_cache_options")
        _refuse(
            "prompt_cache_options.prewarm", cache.get("prewarm", bool), "ask for one output token instead"
        )
        _refuse("top_logprobs", body.fields.get("top_logprobs"), "log probabilities are not returned")
        return self.options(
            body,
            {"parallel_tool_calls": body.get("parallel_tool_calls", bool)},
            max_tokens=body.fields.get("max_output_tokens"),
            compare_with=cache.text("comparison_response_id"),
        )


GENERATION_OPTIONS: dict[str, BodySchema[GenerationOptions]] = {
    "chat": _ChatOptionsSchema(),
    "messages": _MessagesOptionsSchema(),
    "responses": _ResponsesOptionsSchema(),
}


def _strings(holder: Node, name: str) -> list[str]:
    values = holder.get(name, list) if holder.fields.get(name) else None
    if not all(isinstance(value, str) for value in values or ()):
        raise holder.invalid(name, "Not a list of strings.")
    return values or []


def _refuse(name: str, condition: object, reason: str) -> None:
    if condition:
        raise Unsupported(f"`{name}` is not supported: {reason}")
