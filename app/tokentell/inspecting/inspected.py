"""Reading and preparing a request that is to be inspected."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tokentell.conversation import Json
from tokentell.errors import InvalidRequest, TooLarge, UnknownModel, Unsupported
from tokentell.formats import FORMATS, read_request
from tokentell.formats.generation_options import GENERATION_OPTIONS
from tokentell.formats.request import Request
from tokentell.models.served import ServedModel
from tokentell.prompts.prepare import Prefix, PreparedPrompt
from tokentell.prompts.preparer import Preparer


class Inspected(NamedTuple):
    model: ServedModel
    request: Request
    prompt: PreparedPrompt
    generation_refusal: str  # of an option that does not stand in the way of a count


def read_inspected(
    preparer: Preparer, field: str, format_name: str, body: Json, model_name: str, key_id: str
) -> Inspected:
    """Prepare the request in `field` as a generation of this key's would be, but download no link."""
    body = body | {"model": model_name} if model_name else body
    with _faults_in(field):
        request = read_request(format_name, body, ignoring=FORMATS[format_name].counting_fields)
        refusal = _generation_refusal(format_name, body)
        model = preparer.catalogue.find(request.model)
        start = Prefix.empty_with_details(model, key_id, salt="")
        return Inspected(model, request, preparer.prepare_whole(model, request, start), refusal)


def _generation_refusal(format_name: str, body: Json) -> str:
    try:
        GENERATION_OPTIONS[format_name].read(body)
    except Unsupported as refusal:
        return str(refusal)
    return ""


@contextmanager
def _faults_in(field: str) -> Iterator[None]:
    try:
        yield
    except (UnknownModel, TooLarge):
        raise
    except InvalidRequest as error:
        raise type(error)(f"{field}: {error}") from None
