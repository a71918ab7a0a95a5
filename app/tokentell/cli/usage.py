"""tokentell usage"""

from collections.abc import Iterable, Iterator
from datetime import datetime

import click

from tokentell.cli.output import json_option, print_csv, print_json_list, print_table, printable
from tokentell.cli.store import open_accounts
from tokentell.conversation import Json, mend_unicode
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings

_DAY = click.DateTime(["%Y-%m-%d"])
_GROUPS = ["date", "key", "miss_cause", "model", "outcome"]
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
    "lost_usd": "LOST ($)",
}
_MISS_HEADINGS = {
    "requests": "REQUESTS",
    "cache_hit_rate": "HIT RATE",
    "lost_tokens": "LOST TOKENS",
    "lost_usd": "LOST ($)",
}


@click.command()
@click.option("--key", metavar="ID|NAME|KEY", help="Only this key's calls.")
@click.option("-m", "--model", metavar="ID", help="Only this model's.")
@click.option("--from", "first", type=_DAY, help="The first day, in UTC.")
@click.option("--to", "last", type=_DAY, help="The last day, which is included.")
@click.option("--by", type=click.Choice(_GROUPS), multiple=True, help="Add up; may be repeated.")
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
    from tokentell.accounts.usage import CSV_COLUMNS, GROUPS, Selection, totals

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    accounts = open_accounts()
    selection = Selection(
        None if key is None else accounts.any_key_id(key),
        model and Catalogue(load_settings()).published(mend_unicode(model)),
        first and first.date(),
        last and last.date(),
    )
    if selection.model and not accounts.usage.sums(Selection(model=selection.model), ["model"]):
        click.echo(f"Warning: the log has no call to {printable(selection.model)}", err=True)
    labels = [name for group in dict.fromkeys(by) for name in GROUPS[group]]
    rows: Iterable[Json] = accounts.usage.sums(selection, labels) if by else accounts.usage.rows(selection)
    is_ranking = "miss_cause" in by
    notes = (
        ["miss_place", "advice"] if is_ranking else ["top_miss_cause"] if by else ["miss_cause", "miss_place"]
    )
    if as_json:
        print_json_list(rows)
    elif as_csv:
        print_csv([*labels, *totals([]), *notes] if by else CSV_COLUMNS, rows)
    else:
        labels, figures = labels or _ROW_LABELS, _MISS_HEADINGS if is_ranking else _HEADINGS
        headings = [figures.get(name, name.upper().replace("_", " ")) for name in (*labels, *figures, *notes)]
        print_table(headings, _lines_with_total(labels, list(figures), notes, rows))


def _lines_with_total(
    labels: list[str], figures: list[str], notes: list[str], rows: Iterable[Json]
) -> Iterator[list[object]]:
    from tokentell.accounts.usage import totals

    total = totals([])
    for row in rows:
        own = totals([{"requests": 1} | row])
        total = totals([total, own])
        yield [*map(row.get, labels), *map(own.get, figures), *map(row.get, notes)]
    yield ["total", *[""] * (len(labels) - 1), *map(total.get, figures), *[""] * len(notes)]
