"""The same input, counted on other models or under other template options."""

from collections.abc import Callable

from tokentell.conversation import Conversation, Json
from tokentell.counting.tokens import count_conversation
from tokentell.errors import InvalidRequest, ModelUnavailable
from tokentell.formats.question import Question, thinking_at
from tokentell.models.served import ServedModel

_LONGEST_OPTION = 1_000  # characters


def on_models(models: list[ServedModel], count: Callable[[ServedModel], int]) -> list[Json]:
    return [{"model": model.id} | _attempt(count, model) for model in models]


def under_options(model: ServedModel, conversation: Conversation, question: Question) -> list[Json]:
    def count(options: Json) -> int:
        return count_conversation(model, conversation, options).tokens

    for index, options in enumerate(question.options):
        for name, value in options.items():
            is_plain = isinstance(value, bool | int | float | str) and len(str(value)) <= _LONGEST_OPTION
            if (
                fault := model.option_fault(name, value)
                if is_plain
                else "not a boolean, a number or a short text"
            ):
                raise InvalidRequest(f"options[{index}].{name}: {fault}")
    asked: list[Json] = [{"options": model.settings.options | options} for options in question.options]
    asked += [{"effort": e, "options": model.template_options(thinking_at(e))} for e in question.efforts]
    return [item | _attempt(count, item["options"]) for item in asked]


def _attempt(count: Callable[..., int], argument: object) -> Json:
    """One that fails spoils no other."""
    try:
        return {"tokens": count(argument)}
    except InvalidRequest as error:
        return {"tokens": None, "error": str(error)}
    except ModelUnavailable:  # the cause is in the log, and is the operator's business
        return {"tokens": None, "error": "this model's files cannot be loaded now"}
