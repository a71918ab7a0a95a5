"""Counting one record, on the models that it is meant for."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from tokentell.datasets.records import NOT_TEXT, Record
from tokentell.errors import InvalidRequest, ModelUnavailable, UnknownModel
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel
from tokentell.prompts.text import count_text

if TYPE_CHECKING:
    from tokentell.formats.request import Request
    from tokentell.prompts.preparer import Preparer


class Choices(NamedTuple):
    """How records are to be counted."""

    models: Sequence[str] = ()  # with none, a request's own, or else all
    all_models: bool = False
    format: str = "auto"
    finished: bool = False


class Count(NamedTuple):
    """A record's count on one model, or why it has none."""

    tokens: int | None
    model: str  # empty where the record itself is at fault
    input: str
    line: int = 0
    error: str = ""
    left_out: Sequence[str] = ()
    is_answered: bool = False  # it ends with an assistant's message, and yet a reply was opened
    is_unavailable: bool = False  # the fault is the model's


class Counted(NamedTuple):
    """A record's counts. It has failed if a model that was named did, or else if every model did."""

    counts: list[Count]
    has_failed: bool
    may_be_a_request: bool = False  # though it was counted as text


class RecordCounter:
    def __init__(self, catalogue: Catalogue, choices: Choices) -> None:
        self._catalogue, self._choices = catalogue, choices
        self._chosen = list(dict.fromkeys(map(catalogue.find, choices.models)))

    def count(self, record: Record) -> Counted:
        try:
            named, count = self._read(record)
        except InvalidRequest as error:
            hint = "; name one to count on instead" if isinstance(error, UnknownModel) else ""
            return Counted([Count(None, "", record.input, record.line, f"{error}{hint}")], True)
        counts = []
        for model in named or self._catalogue:
            blank = Count(None, model.id, record.input, record.line)
            try:
                counts.append(count(model, blank))
            except InvalidRequest as error:
                counts.append(blank._replace(error=str(error)))
            except ModelUnavailable as error:
                counts.append(blank._replace(error=str(error), is_unavailable=True))
        return Counted(counts, (any if named else all)(own.error for own in counts), record.may_be_a_request)

    def _read(self, record: Record) -> tuple[list[ServedModel], Callable[[ServedModel, Count], Count]]:
        """The models that are named for a record, and what counts it on one."""
        if record.error:
            raise InvalidRequest(record.error)
        if record.is_text:
            text = decoded(record.data)
            return self._chosen, lambda model, blank: blank._replace(tokens=count_text(model, text))
        request = self._read_request(record.data)
        is_own = request.model and not (self._chosen or self._choices.all_models)
        named = [self._catalogue.find(request.model)] if is_own else self._chosen
        return named, partial(self._count_request, request)

    def _count_request(self, request: "Request", model: ServedModel, blank: Count) -> Count:
        if request.text:
            return blank._replace(tokens=count_text(model, request.text[0]))
        prompt = self._preparer.prepare_whole(model, request)
        given, options = prompt.rendered.given, request.options
        is_answered = given.ends_with_assistant and not options.finished
        left_out = model.renderer.left_out(given)
        return blank._replace(tokens=prompt.tokens, left_out=left_out, is_answered=is_answered)

    # Counting a text starts faster without what these two import.

    @cached_property
    def _read_request(self) -> Callable[[bytes], "Request"]:
        from tokentell.formats.json_text import parse_json
        from tokentell.formats.lines import read_line

        return lambda data: read_line(self._choices.format, parse_json(data), finished=self._choices.finished)

    @cached_property
    def _preparer(self) -> "Preparer":
        from tokentell.prompts.preparer import Preparer

        return Preparer(self._catalogue)


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{NOT_TEXT}, at byte {error.start}") from None
