"""tokentell inspect, and tokentell diff"""

from typing import Any

import click

from tokentell.cli.inputs import format_option, input_file, model_option, read_json, read_text
from tokentell.cli.output import json_option, left_out_note, print_json, print_table, printable
from tokentell.cli.store import open_accounts
from tokentell.conversation import Json
from tokentell.models.by_name import AnyModel
from tokentell.settings import load_settings

_BAR = 20  # characters


@click.command()
@click.argument("request", type=input_file, default="-")
@format_option("text")
@model_option
@click.option(
    "--key", metavar="ID|NAME|KEY", help="Forecast this key's cache hit, from the service's database."
)
@click.option("--on", "models", metavar="ID", multiple=True, help="Count on this model too; may be repeated.")
@click.option("--effort", "efforts", multiple=True, help="Count at this thinking effort too, such as none.")
@click.option(
    "--include", type=click.Choice(["prompt", "ids", "pieces"]), multiple=True, help="Show these too."
)
@json_option
def inspect(request: str, format_name: str, key: str | None, as_json: bool, **fields: Any) -> None:
    """Show where the tokens of REQUEST go. It is a file, or standard input."""
    given = (
        {"text": read_text(request)}
        if format_name == "text"
        else {"format": format_name, "request": read_json(request)}
    )
    answer = _answer(given | fields, key)
    if as_json:
        print_json(answer)
    else:
        _print_inspection(answer)


@click.command()
@click.argument("before", type=input_file)
@click.argument("after", type=input_file)
@format_option()
@model_option
@json_option
def diff(before: str, after: str, format_name: str, model: str | None, as_json: bool) -> None:
    """Show why the request AFTER cannot reuse all of the cache that BEFORE left."""
    requests = {"previous": read_json(before), "request": read_json(after)}
    answer = _answer({"format": format_name, "model": model, **requests}, None)
    if as_json:
        print_json(answer)
    elif answer["divergence"]:
        _print_divergence(answer["divergence"])
    else:
        click.echo("No divergence: the second request goes on from the first, and can reuse its cache.")


def _answer(body: Json, key: str | None) -> Json:
    # The other commands start faster without these.
    from tokentell.formats.inspect_request import InspectRequestSchema
    from tokentell.inspecting.inspector import Inspector
    from tokentell.prompts.preparer import Preparer

    settings = load_settings()
    inspector, cache_id = Inspector(Preparer(AnyModel(settings, brief=True))), None
    if key is not None:
        from tokentell.caching.index import BlockIndex

        accounts = open_accounts()
        inspector.index = BlockIndex(accounts.database, settings.cache_seconds, settings.cache_blocks)
        cache_id = accounts.checker.cache_id(accounts.any_key_id(key))
    return inspector.answer(InspectRequestSchema().read(body), cache_id)


def _print_inspection(answer: Json) -> None:
    total, window = answer["tokens"], answer["context_window"]
    share = f", {answer['context_share']:.1%} of its window of {window:,}" if window else ""
    click.echo(f"{total:,} tokens on {answer['model']}{share}\n")
    if answer["left_out"]:
        click.echo(f"Note: {left_out_note(answer['left_out'])}.\n")
    if refusal := answer.get("generation_refusal"):
        click.echo(f"Note: a generation would be refused. {refusal}.\n")
    most = max(1, *(part["tokens"] for part in answer["parts"]))
    rows = (
        [
            f"{p['tokens']:>6,}",
            f"{p['tokens'] / max(total, 1):6.1%}",
            "#" * round(_BAR * p["tokens"] / most),
            *_names(p),
        ]
        for p in answer["parts"]
    )
    print_table(["TOKENS", " SHARE", "", "PART", "WHERE", ""], rows)
    if forecast := answer["forecast"]:
        cost, whole = forecast["input_cost_usd"], forecast["uncached_input_cost_usd"]
        costs = "" if cost is None else f"; the input costs ${cost:f} in place of ${whole:f}"
        click.echo(f"\nUp to {forecast['cached_tokens']:,} tokens would be cached now{costs}")
    if others := [*answer.get("models", ()), *answer.get("options", ())]:
        click.echo()
        rows = ([o["tokens"], o.get("model") or f"effort {o['effort']}", _remark(o)] for o in others)
        print_table(["TOKENS", "WITH", ""], rows)
    if "prompt" in answer:
        click.echo("\n" + "\n".join(map(printable, answer["prompt"].split("\n"))))
    for name in filter(answer.__contains__, ("ids", "pieces")):
        click.echo(f"\n{name}: {answer[name]!r}")


def _remark(other: Json) -> str:
    return left_out_note(other["left_out"]) if "left_out" in other else str(other.get("error", ""))


def _names(part: Json) -> list[str]:
    kind = part["role"] if part["type"] == "message" else part["type"]
    label = ": ".join(filter(None, [part.get("name"), part.get("preview")]))
    return ["result" if part.get("role") == "tool" else kind, part.get("path", ""), label[:48]]


def _print_divergence(found: Json) -> None:
    place, excerpt = found["place"], found["excerpt"]
    side = {"previous": "BEFORE", "request": "AFTER"}
    where = (
        f", in {' '.join(filter(None, [place['path'], place.get('name')]))} of {side[place['in']]}"
        if place
        else ""
    )
    money = "" if found["lost_usd"] is None else f", which costs ${found['lost_usd']:f} more"
    click.echo(f"{click.style(found['cause'], bold=True)}: {found['detail']}")
    click.echo(printable(f"They part at token {found['token']:,}{where}.") + "\n")
    for name, colour in ("previous", "red"), ("request", "green"):
        click.echo(
            f"  {side[name]:6}  {printable(excerpt['shared'])}{click.style(printable(excerpt[name]), colour)}"
        )
    click.echo(f"\n{found['cached_tokens_lost']:,} cached tokens are lost{money}.")
