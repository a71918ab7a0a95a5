"""The same input, counted on other models or under other template options."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tokentell.conversation import Json
from tokentell.errors import InvalidRequest, ModelUnavailable
from tokentell.formats.inspect_request import InspectRequest
from tokentell.formats.request import Request
from tokentell.inspecting.inspected import Inspected
from tokentell.models.served import ServedModel
from tokentell.prompts.options import resolve
from tokentell.prompts.prepare import prepare
from tokentell.prompts.preparer import Preparer

_LONGEST_OPTION = 1_000  # characters


def on_models(preparer: Preparer, models: list[ServedModel], request: Request) -> list[Json]:
    items = [{"model": model.id} | _attempt(preparer.count, model, request) for model in models]
    for model, item in zip(models, items, strict=True):
        if item["tokens"] and (lost := preparer.left_out(model, request)):
            item["left_out"] = lost
    return items


def under_options(inspected: Inspected, asked: InspectRequest) -> list[Json]:
    """Each set of options is laid over the request's own, and each effort replaces the request's."""
    model, request, prompt, _ = inspected
    conversation, own = request.conversation(), prompt.rendered.options

    def count(template: Json) -> int:
        return prepare(model, conversation, own._replace(template=template)).tokens

    _check_options(model, asked.options)
    items: list[Json] = [{"options": own.template | options} for options in asked.options]
    for effort in asked.efforts:
        changed = replace(request.options, thinking_type="", effort=effort)
        items.append({"effort": effort, "options": resolve(model, changed).template})
    return [item | _attempt(count, item["options"]) for item in items]


def _check_options(model: ServedModel, sets: Sequence[Json]) -> None:
    for index, options in enumerate(sets):
        for name, value in options.items():
            is_plain = isinstance(value, bool | int | float | str) and len(str(value)) <= _LONGEST_OPTION
            fault = model.option_fault(name, value) if is_plain else "not a boolean, a number or a short text"
            if fault:
                raise InvalidRequest(f"options[{index}].{name}: {fault}")


def _attempt(count: Callable[..., int], *arguments: object) -> Json:
    """Give a count or its error, so that one that fails spoils no other."""
    try:
        return {"tokens": count(*arguments)}
    except InvalidRequest as error:
        return {"tokens": None, "error": str(error)}
    except ModelUnavailable:  # the cause is in the log, and is the operator's business
        return {"tokens": None, "error": "this model's files cannot be loaded now"}
