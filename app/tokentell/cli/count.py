"""tokentell count"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import click

from tokentell.cli.inputs import FORMAT_NAMES, input_file, read_json, read_text
from tokentell.cli.output import json_option, left_out_note, print_json, print_table
from tokentell.errors import InvalidRequest, ModelUnavailable
from tokentell.models.by_name import AnyModel
from tokentell.models.served import ServedModel
from tokentell.prompts.text import count_text
from tokentell.settings import load_settings


class _Input(NamedTuple):
    model: str  # the one that a request names
    count: Callable[[ServedModel], int]
    left_out: Callable[[ServedModel], list[str]] = lambda _: []


class _Row(NamedTuple):
    tokens: int | None
    model: str
    input: str
    error: str = ""
    left_out: Sequence[str] = ()


@click.command()
@click.argument("files", nargs=-1, type=input_file)
@click.option(
    "-m",
    "--model",
    "names",
    metavar="NAME",
    multiple=True,
    help="An id, repository or folder; may be repeated.",
)
@click.option("--all", "all_models", is_flag=True, help="Every model, whatever a request names.")
@click.option(
    "--request",
    "format_name",
    type=click.Choice(FORMAT_NAMES),
    help="Read request bodies in this format.",
)
@json_option
def count(
    files: tuple[str, ...], names: tuple[str, ...], all_models: bool, format_name: str | None, as_json: bool
) -> None:
    """Count FILES, or standard input, with no server.

    With no model named here or in the request, every model counts. One count prints as a bare number.
    """
    if names and all_models:
        raise click.UsageError("give --model or --all, not both")
    catalogue = AnyModel(load_settings(), brief=True)
    chosen = [catalogue.find(name) for name in names]
    rows: list[_Row] = []
    failed = False
    for file in files or ["-"]:
        given = _request(catalogue, file, format_name) if format_name else _text(file)
        named = chosen or ([catalogue.find(given.model)] if given.model and not all_models else [])
        counted = list(_rows(named or list(catalogue), given, file))
        failed |= (any if named else all)(row.error for row in counted)
        rows += counted
    _print(rows, as_json)
    if failed:
        raise SystemExit(1)


def _text(file: str) -> _Input:
    text = read_text(file)
    return _Input("", lambda model: count_text(model, text))


def _request(catalogue: AnyModel, file: str, format_name: str) -> _Input:
    # Counting a text starts faster without the readers.
    from tokentell.formats import read_request
    from tokentell.prompts.preparer import Preparer

    body = read_json(file)
    try:
        request = read_request(format_name, {"model": "", **body} if isinstance(body, dict) else body)
    except InvalidRequest as error:
        raise click.ClickException(f"{file}: {error}") from None
    preparer = Preparer(catalogue)
    return _Input(
        request.model,
        lambda model: preparer.count(model, request),
        lambda model: preparer.left_out(model, request),
    )


def _rows(models: list[ServedModel], given: _Input, file: str) -> Iterator[_Row]:
    for model in models:
        try:
            yield _Row(given.count(model), model.id, file, left_out=given.left_out(model))
        except (InvalidRequest, ModelUnavailable) as error:
            yield _Row(None, model.id, file, str(error))


def _print(rows: list[_Row], as_json: bool) -> None:
    if as_json:
        unset: tuple[object, ...] = "", (), []
        print_json([{name: value for name, value in r._asdict().items() if value not in unset} for r in rows])
        return
    if len(rows) != 1:
        print_table(["TOKENS", "MODEL", "INPUT"], (row[:3] for row in rows))
    elif not rows[0].error:
        click.echo(rows[0].tokens)
    for note in dict.fromkeys(f"{row.model}: {left_out_note(row.left_out)}" for row in rows if row.left_out):
        click.echo(f"Note: {note}", err=True)
    for error in dict.fromkeys(row.error for row in rows if row.error):
        click.echo(f"Error: {error}", err=True)
