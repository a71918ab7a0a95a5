"""What `tokentell count` prints for a folder or for JSON Lines."""

from collections.abc import Iterable, Iterator

import click

from tokentell.cli.output import AS_TEXT_NOTE, left_out_note, print_json, print_table, printable
from tokentell.conversation import Json
from tokentell.datasets.counting import Counted
from tokentell.datasets.report import Report
from tokentell.models.catalogue import Catalogue

_MOST_LISTED = 10  # --json has more, and --each has all


def print_report(results: Iterable[Counted], catalogue: Catalogue, window: int | None, as_json: bool) -> bool:
    """Return whether any record failed."""
    report = Report(catalogue, window)
    for counted in results:
        report.add(counted)
    answer = report.json()
    if as_json:
        print_json(answer)
        return bool(report.failed)
    blocks = ["\n".join(map(printable, _described(totals))) for totals in answer["totals"]]
    if len({row["input"] for row in answer["inputs"]}) > 1:
        print_table(["TOKENS", "MODEL", "INPUT"], (list(row.values()) for row in answer["inputs"]))
        click.echo()
    click.echo("\n\n".join(blocks) or "No record was counted.")
    for remark in _remarks(report, answer["errors"]):
        click.echo(printable(remark), err=True)
    return bool(report.failed)


def _described(totals: Json) -> Iterator[str]:
    yield f"{totals['tokens']:,} tokens on {totals['model']}, in {_records(totals['records'])}"
    yield "  " + "   ".join(f"{name} {tokens:,}" for name, tokens in totals["percentiles"].items())
    if (cost := totals["input_cost_usd"]) is not None:
        yield f"  As uncached input they cost ${cost:,f}"
    if window := totals["context_window"]:
        yield f"  Over the window of {window:,} tokens: {_records(totals['over_window'])}"
        listed = totals["first_over_window"][:_MOST_LISTED]
        yield from (f"    {_place(record)}{record['tokens']:,}" for record in listed)
        if more := totals["over_window"] - len(listed):
            yield f"    and {more:,} more"
    if totals["left_out"]:
        yield f"  Note: {left_out_note(totals['left_out'])}"


def _remarks(report: Report, errors: list[Json]) -> Iterator[str]:
    if report.maybe_requests:
        yield AS_TEXT_NOTE
    if report.answered:
        yield (
            f"Note: in {_records(report.answered)}, the last message is an assistant's. "
            "To count conversations as they are trained on, give --finished."
        )
    listed = sorted(errors, key=lambda error: bool(error["input"]))[: 2 * _MOST_LISTED]
    yield from (f"Error: {_place(error)}{error['error']}" for error in listed)
    if report.failed:
        others = " (--each names them all)" if len(errors) > len(listed) else ""
        yield f"The totals leave out {_records(report.failed)} that could not be counted{others}."


def _place(record: Json) -> str:
    return (
        f"{record['input']}{':' + str(record['line']) if record['line'] else ''}: " if record["input"] else ""
    )


def _records(number: int) -> str:
    return f"{number:,} record{'' if number == 1 else 's'}"
