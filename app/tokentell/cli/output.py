"""Tables, JSON and CSV on standard output."""

import json
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import click
from defusedcsv import csv

from tokentell.conversation import Json

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda v: float(v) if type(v) is Decimal else str(v)))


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
    """
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def printable(text: str) -> str:
    """Escape unprintable characters, since a file's name or a prompt must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _cell(value: object) -> str:
    return printable("-" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value))
