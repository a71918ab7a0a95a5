"""tokentell usage"""

from collections.abc import Iterable
from datetime import datetime

import click

from tokentell.cli.output import json_option, print_csv, print_json, print_table, printable
from tokentell.cli.store import any_key, open_accounts
from tokentell.conversation import Json, mend_unicode
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings

_DAY = click.DateTime(["%Y-%m-%d"])
_GROUPS = {"date": ["date"], "key": ["key_id", "key_name"], "model": ["model"], "outcome": ["outcome"]}
_ROW_LABELS = ["time", "key_id", "key_name", "model", "outcome"]
_HEADINGS = {
    "requests": "REQUESTS",
    "input_tokens": "INPUT",
    "cached_tokens": "CACHED",
    "output_tokens": "OUTPUT",
    "cache_hit_rate": "HIT RATE",
    "cost_usd": "COST ($)",
    "saved_usd": "SAVED ($)",
    "drift_tokens": "DRIFT",
}


@click.command()
@click.option("--key", metavar="ID|NAME|KEY", help="Only this key's calls.")
@click.option("-m", "--model", metavar="ID", help="Only this model's.")
@click.option("--from", "first", type=_DAY, help="The first day, in UTC.")
@click.option("--to", "last", type=_DAY, help="The last day, which is included.")
@click.option("--by", type=click.Choice(list(_GROUPS)), multiple=True, help="Add up; may be repeated.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(
    key: str | None,
    model: str | None,
    first: datetime | None,
    last: datetime | None,
    by: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show the usage log: a row for each generation, newest first, or sums."""
    from tokentell.accounts.usage import ROW_NAMES, Selection, totals

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    accounts = open_accounts()
    selection = Selection(
        None if key is None else any_key(accounts, key),
        model and Catalogue(load_settings()).published(mend_unicode(model)),
        first and first.date(),
        last and last.date(),
    )
    if selection.model and not accounts.usage.page(Selection(model=selection.model), 1):
        click.echo(f"Warning: the log has no call to {printable(selection.model)}", err=True)
    labels = [name for group in dict.fromkeys(by) for name in _GROUPS[group]]
    rows: Iterable[Json] = accounts.usage.sums(selection, labels) if by else accounts.usage.rows(selection)
    if as_json:
        print_json(list(rows))
    elif as_csv:
        print_csv(
            [*labels, *totals([])] if by else [*ROW_NAMES[:-1], "cost_usd", "saved_usd", ROW_NAMES[-1]], rows
        )
    else:
        _print_with_total(labels or _ROW_LABELS, [{"requests": 1} | row for row in rows])


def _print_with_total(labels: list[str], rows: list[Json]) -> None:
    from tokentell.accounts.usage import totals

    lines = [[*map(row.get, labels), *map(totals([row]).get, _HEADINGS)] for row in rows]
    total = ["total", *[""] * (len(labels) - 1), *map(totals(rows).get, _HEADINGS)]
    print_table([*(name.upper().replace("_", " ") for name in labels), *_HEADINGS.values()], [*lines, total])
