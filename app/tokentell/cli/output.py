"""Tables, JSON and CSV on standard output."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TypeVar

import click
from defusedcsv import csv

from tokentell.conversation import Json

T = TypeVar("T")

_to_json = json.JSONEncoder(indent=2, default=lambda v: float(v) if type(v) is Decimal else str(v)).encode

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: Any) -> None:
    click.echo(_to_json(value))


def print_json_list(items: Iterable[Any]) -> None:
    """Print what `print_json` would of a list, without keeping the list."""
    opening = "[\n"
    for batch in _batches(items):
        click.echo(opening + _to_json(batch)[2:-2], nl=False)
        opening = ",\n"
    click.echo("[]" if opening == "[\n" else "\n]")


def print_csv(names: Sequence[str], rows: Iterable[Json]) -> None:
    """Print the named fields as CSV, escaping cells that a spreadsheet would take for formulas."""
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(names)
    writer.writerows(
        ["" if row[name] is None else _cell(row[name]).strip() for name in names] for row in rows
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns.

    A row is one line and nothing is cut short, so that an id can be copied and a row found with grep.
    In a long table, a column widens from where it has to.
    """
    widths = [0] * len(header)
    for lines in _batches(chain([header], ([_cell(value) for value in row] for row in rows))):
        widths = [max(width, *map(len, column)) for width, *column in zip(widths, *lines, strict=True)]
        click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


AS_TEXT_NOTE = "Note: a file that looks like a request was counted as text. Give --request auto, or --text."


def left_out_note(left_out: Sequence[str]) -> str:
    return f"the chat template has no place for {' or '.join(left_out)}, so counts leave them out"


def printable(text: str) -> str:
    """Escape unprintable characters, since a file's name or a prompt must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, 5_000)):
        yield batch


def _cell(value: object) -> str:
    return printable("-" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value))
