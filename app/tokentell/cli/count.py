"""tokentell count"""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import click

from tokentell.cli.output import json_option, print_json, print_table
from tokentell.counting.tokens import count_request
from tokentell.errors import InvalidRequest, ModelUnavailable
from tokentell.formats import FORMATS
from tokentell.formats.json_text import parse_json
from tokentell.formats.request import Request
from tokentell.models.catalogue import Catalogue
from tokentell.models.served import ServedModel
from tokentell.settings import load_settings

_CONTENT_FIELDS = {"messages", "system", "input", "instructions"}


class _Row(NamedTuple):
    tokens: int | None
    model: str
    input: str
    error: str = ""


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("-m", "--model", "names", metavar="ID", multiple=True, help="A model; may be repeated.")
@click.option("--all", "all_models", is_flag=True, help="Every model, whatever a request names.")
@click.option(
    "--request", "format_name", type=click.Choice(list(FORMATS)), help="Read request bodies in this format."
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
    catalogue = Catalogue(load_settings())
    chosen = [catalogue.find(name) for name in names]
    rows: list[_Row] = []
    failed = False
    for file in files or ["-"]:
        with click.open_file(file, "rb") as stream:
            request = _read(stream, file, format_name)  # type: ignore[arg-type]
        named = chosen or ([catalogue.find(request.model)] if request.model and not all_models else [])
        counted = list(_rows(named or list(catalogue), request, file))
        failed |= (any if named else all)(row.error for row in counted)
        rows += counted
    _print(rows, as_json)
    if failed:
        raise SystemExit(1)


def _read(stream: BinaryIO, file: str, format_name: str | None) -> Request:
    try:
        if format_name is None:
            return Request("", stream.read().decode("utf-8-sig"), None)
        return _read_body(parse_json(stream.read()), format_name)
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{file} is not UTF-8 text, at byte {error.start}; convert it") from None
    except InvalidRequest as error:
        raise click.ClickException(f"{file}: {error}") from None


def _read_body(body: Any, format_name: str) -> Request:
    schema = FORMATS[format_name]
    if not isinstance(body, dict):
        return schema.read(body)
    for name in body.keys() & _CONTENT_FIELDS - schema.fields.keys():  # it would go uncounted
        raise InvalidRequest(f"a {format_name} request has no `{name}`; is it in another format?")
    return schema.read({"model": "", **body})


def _rows(models: list[ServedModel], request: Request, file: str) -> Iterator[_Row]:
    for model in models:
        try:
            yield _Row(count_request(model, request), model.id, file)
        except (InvalidRequest, ModelUnavailable) as error:
            yield _Row(None, model.id, file, str(error))


def _print(rows: list[_Row], as_json: bool) -> None:
    if as_json:
        print_json([{name: value for name, value in row._asdict().items() if value != ""} for row in rows])
        return
    if len(rows) != 1:
        print_table(["TOKENS", "MODEL", "INPUT"], (row[:3] for row in rows))
    elif not rows[0].error:
        click.echo(rows[0].tokens)
    for error in dict.fromkeys(row.error for row in rows if row.error):
        click.echo(f"Error: {error}", err=True)
