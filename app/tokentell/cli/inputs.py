"""The files that commands are given, and the options that say how to read them."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from tokentell.datasets.counting import decoded
from tokentell.errors import InvalidRequest

T = TypeVar("T")

FORMAT_NAMES = ("auto", "chat", "messages", "responses")

input_file = click.Path(exists=True, dir_okay=False, allow_dash=True)
model_option = click.option(
    "-m", "--model", metavar="NAME", help="An id, repository or folder, in place of the request's model."
)


def format_option(*others: str) -> Callable[[Any], Any]:
    choices = click.Choice([*FORMAT_NAMES, *others])
    return click.option("-f", "--format", "format_name", type=choices, default="auto", show_default=True)


def read_text(file: str) -> str:
    return _read(file, decoded)


def read_json(file: str) -> Any:
    from tokentell.formats.json_text import parse_json  # counting a text starts faster without the readers

    return _read(file, parse_json)


def _read(file: str, parse: Callable[[bytes], T]) -> T:
    with click.open_file(file, "rb") as stream:
        try:
            return parse(stream.read())
        except InvalidRequest as error:
            raise click.ClickException(f"{file}: {error}") from None
