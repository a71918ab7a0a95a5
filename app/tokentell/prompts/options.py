"""Resolving a request's options for one model and its engine."""

from dataclasses import replace
from typing import NamedTuple

from tokentell.conversation import Json, ToolChoice
from tokentell.errors import InvalidRequest
from tokentell.models.served import ServedModel
from tokentell.options import EFFORTS, NO_OPTIONS, EngineType, PromptOptions


class ResolvedOptions(NamedTuple):
    """All that shapes a prompt beside its conversation. Equal values give equal prompts."""

    template: Json
    engine: EngineType = "vllm"
    tool_choice: ToolChoice = None  # None unless it changes the prompt
    response_format: Json | None = None  # likewise
    prefill: bool = False
    finished: bool = False


def resolve(model: ServedModel, options: PromptOptions, engine: EngineType = "vllm") -> ResolvedOptions:
    if options is NO_OPTIONS:
        return ResolvedOptions(model.default_options, engine)
    quirks = model.renderer.quirks
    return ResolvedOptions(
        _template_options(model, options),
        engine,
        options.tool_choice if quirks.writes_tool_choice or engine != "vllm" else None,
        options.response_format if engine in quirks.writes_response_format else None,
        options.prefill,
        options.finished,
    )


def _template_options(model: ServedModel, options: PromptOptions) -> Json:
    """The request's `chat_template_kwargs`, else its thinking, else the operator's, else the maker's.

    All of them are sent, so that no default of the engine's own can differ from the count's.
    """
    own: Json = {}
    for name, value in options.template_kwargs.items():
        is_option = model.has_option(name) and not name.endswith("_token")  # those are the tokenizer's
        if is_option and not model.option_fault(name, value):
            own[name] = value
        elif name == "reasoning_effort" and isinstance(value, str) and value in EFFORTS:
            options = replace(options, effort=value)  # the nearest that the model has
        elif is_option:
            raise InvalidRequest(f"chat_template_kwargs.{name}: {model.option_fault(name, value)}")
    return model.default_options | model.thinking_options(options.thinking) | own
