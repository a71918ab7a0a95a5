"""Whether a model works, found by loading it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tokentell.errors import ModelUnavailable
from tokentell.models.files import Pin
from tokentell.models.served import ServedModel


class File(NamedTuple):
    name: str
    path: Path
    pin: Pin


class Status(NamedTuple):
    state: Literal["ready", "text only", "missing", "closed"]
    problem: str
    files: list[File]
    left_out: Sequence[str] = ()  # which of "tools" and "calls" its format has no place for


def load_status(model: ServedModel, *, download: bool) -> Status:
    if model.is_closed:
        return Status("closed", "", [])
    files = model.files(download=download)
    status = Status("missing", "", [])
    try:
        model.load_tokenizer(files)
        status = status._replace(state="text only")
        model.load_renderer(files)
        status = status._replace(state="ready", left_out=model.left_out or ())
    except ModelUnavailable as error:
        status = status._replace(problem=str(error))
    return status._replace(files=[File(name, path, files.pin(name)) for name, path in files.used.items()])
