"""One request under inspection."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tokentell.conversation import Json
from tokentell.counting.layout import Stretch, layout
from tokentell.counting.tokens import Counted, count_conversation
from tokentell.errors import InvalidField, Uncountable, Unsupported
from tokentell.exchange import Wishes
from tokentell.formats import read_named
from tokentell.formats.wishes import WISHES
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel


class Subject(NamedTuple):
    model: ServedModel
    wishes: Wishes
    counted: Counted
    stretches: list[Stretch]


def read_subject(catalogue: Catalogue, field: str, format_name: str, body: Json, model_name: str) -> Subject:
    body = body | {"model": model_name} if model_name else body
    with _faults_in(field):
        wishes = WISHES[format_name].read(body)
        request = read_named(format_name, {**body, "text": None})
        assert request.draft
        model, conversation = catalogue.find(request.model), request.draft.conversation()
        return Subject(model, wishes, count_conversation(model, conversation), layout(model, conversation))


@contextmanager
def _faults_in(field: str) -> Iterator[None]:
    try:
        yield
    except (InvalidField, Uncountable, Unsupported) as error:
        raise type(error)(f"{field}: {error}") from None
