"""The files that commands are given."""

from typing import Any

import click

from tokentell.errors import InvalidRequest

FORMAT_NAMES = ("chat", "messages", "responses")

input_file = click.Path(exists=True, dir_okay=False, allow_dash=True)


def read_text(file: str) -> str:
    try:
        return _read(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{file} is not UTF-8 text, at byte {error.start}; convert it") from None


def read_json(file: str) -> Any:
    from tokentell.formats.json_text import parse_json  # counting a text starts faster without the readers

    try:
        return parse_json(_read(file))
    except InvalidRequest as error:
        raise click.ClickException(f"{file}: {error}") from None


def _read(file: str) -> bytes:
    with click.open_file(file, "rb") as stream:
        data: bytes = stream.read()
    return data
