"""tokentell count"""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import click

from tokentell.cli.inputs import FORMAT_NAMES
from tokentell.cli.output import AS_TEXT_NOTE, json_option, left_out_note, print_json, print_table, printable
from tokentell.conversation import Json
from tokentell.datasets.counting import Choices, Count, Counted, RecordCounter
from tokentell.datasets.parallel import count_all
from tokentell.datasets.records import Reading, Record, files_in, records_in
from tokentell.models.by_name import AnyModel
from tokentell.settings import load_settings

_SHOWN = ("tokens", "model", "input", "line", "error", "left_out")


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, readable=False, allow_dash=True))
@click.option(
    "-m",
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="An id, repository or folder; may be repeated.",
)
@click.option("--all", "all_models", is_flag=True, help="Every model, whatever a request names.")
@click.option(
    "--request", "format_name", type=click.Choice(FORMAT_NAMES), help="Read request bodies in this format."
)
@click.option("--text", "as_text", is_flag=True, help="Count every file as text, even JSON Lines.")
@click.option("--finished", is_flag=True, help="Count conversations as they are trained on: open no reply.")
@click.option(
    "--max-tokens", type=click.IntRange(1), help="Name the records over this, in place of the model's window."
)
@click.option("--each", is_flag=True, help="Print each record's count as a line of JSON, and no totals.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 64),
    default=min(os.cpu_count() or 1, 8),
    help="Processes for a large input; one for each core, up to 8.",
)
@json_option
def count(
    paths: tuple[str, ...],
    models: tuple[str, ...],
    all_models: bool,
    format_name: str | None,
    as_text: bool,
    finished: bool,
    max_tokens: int | None,
    each: bool,
    jobs: int,
    as_json: bool,
) -> None:
    """Count files, folders or standard input, with no server.

    With no model named here or in the request, every model counts. One count prints as a bare number.
    Folders, and JSON Lines of conversations or batch requests, get totals and percentiles.
    """
    if models and all_models:
        raise click.UsageError("give --model or --all, not both")
    if as_text and (format_name or finished):
        raise click.UsageError("--text goes with neither --request nor --finished")
    reading: Reading = "text" if as_text else "request" if format_name or finished else "auto"
    settings, choices = load_settings(), Choices(models, all_models, format_name or "auto", finished)
    catalogue = AnyModel(settings, brief=jobs > 1)
    files = list(files_in(paths or ["-"]))
    records = _with_progress(records_in(files, reading), files)
    results = count_all(records, RecordCounter(catalogue, choices), settings, choices, jobs)
    if each:
        sys.exit(_print_each(results))

    whole_files: list[Counted] = []
    is_data_set = bool(max_tokens) or files != list(paths or ["-"])
    while not is_data_set and (counted := next(results, None)):
        whole_files.append(counted)
        is_data_set = any(own.line for own in counted.counts)
    if is_data_set or len(whole_files) < len(files):
        from tokentell.cli.data_set import print_report  # one file's count starts faster without it

        sys.exit(print_report(chain(whole_files, results), catalogue, max_tokens, as_json))
    _print_files([own for counted in whole_files for own in counted.counts], as_json)
    if not as_json and any(counted.may_be_a_request for counted in whole_files):
        click.echo(AS_TEXT_NOTE, err=True)
    sys.exit(any(counted.has_failed for counted in whole_files))


def _with_progress(records: Iterator[Record], files: list[str]) -> Iterator[Record]:
    """Show a bar on a terminal, once the count has taken a second."""
    if not sys.stderr.isatty():
        yield from records
        return
    from tqdm import tqdm

    sizes = [Path(file).stat().st_size for file in files if Path(file).is_file()]
    total = sum(sizes) if len(sizes) == len(files) else None
    with tqdm(total=total, unit="B", unit_scale=True, delay=1, leave=False) as bar:
        for record in records:
            bar.update(len(record.data))
            yield record


def _fields(count: Count) -> Json:
    return {name: value for name in _SHOWN if (value := getattr(count, name)) or name == "tokens"}


def _print_each(results: Iterable[Counted]) -> bool:
    """Return whether any failed."""
    has_failed = False
    for counted in results:
        has_failed |= counted.has_failed
        sys.stdout.writelines(f"{json.dumps(_fields(own))}\n" for own in counted.counts)
    return has_failed


def _print_files(counts: list[Count], as_json: bool) -> None:
    if as_json:
        print_json(list(map(_fields, counts)))
        return
    if len(counts) != 1:
        print_table(
            ["TOKENS", "MODEL", "INPUT"], ((own.tokens, own.model or None, own.input) for own in counts)
        )
    elif not counts[0].error:
        click.echo(counts[0].tokens)
    notes = (f"Note: {own.model}: {left_out_note(own.left_out)}" for own in counts if own.left_out)
    errors = (f"Error: {'' if c.is_unavailable else f'{c.input}: '}{c.error}" for c in counts if c.error)
    for line in dict.fromkeys(chain(notes, errors)):
        click.echo(printable(line), err=True)
