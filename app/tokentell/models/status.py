"""Whether a model works, found by loading it."""

from pathlib import Path
from typing import Literal, NamedTuple

from tokentell.errors import ModelUnavailable
from tokentell.models.served import ServedModel

Pin = Literal["pinned", "differs", "no pin"]


class File(NamedTuple):
    name: str
    path: Path
    pin: Pin


class Status(NamedTuple):
    state: Literal["ready", "text only", "missing"]
    problem: str
    files: list[File]


def load_status(model: ServedModel, *, download: bool) -> Status:
    files = model.files(download=download)
    status = Status("missing", "", [])
    try:
        model.load_tokenizer(files)
        status = status._replace(state="text only")
        model.load_renderer(files)
        status = status._replace(state="ready")
    except ModelUnavailable as error:
        status = status._replace(problem=str(error))
    for name, path in files.used.items():
        pin: Pin = (
            "no pin" if not model.model.files.get(name) else "pinned" if files.is_pinned(name) else "differs"
        )
        status.files.append(File(name, path, pin))
    return status
