"""tokentell fit, and tokentell split"""

import json

import click

from tokentell.cli.inputs import format_option, input_file, model_option, read_json, read_text
from tokentell.cli.output import json_option, print_json
from tokentell.models.by_name import AnyModel
from tokentell.settings import load_settings

budget_option = click.option("--max-tokens", type=click.IntRange(1), required=True, help="The budget.")


@click.command()
@click.argument("request", type=input_file, default="-")
@budget_option
@format_option()
@model_option
@json_option
def fit(request: str, max_tokens: int, format_name: str, model: str | None, as_json: bool) -> None:
    """Print REQUEST with its oldest turns dropped until it fits. It is a file, or standard input."""
    # The other commands start faster without these.
    from tokentell.formats.sizing import FitRequestSchema
    from tokentell.prompts.preparer import Preparer
    from tokentell.trimming import fit as trimming

    asked = {"format": format_name, "request": read_json(request), "max_tokens": max_tokens, "model": model}
    fitted = trimming.fit(Preparer(AnyModel(load_settings(), brief=True)), FitRequestSchema().read(asked))
    print_json(fitted.json() if as_json else fitted.request)
    if not as_json:
        items, tokens = fitted.dropped
        dropped = (
            f"Dropped: {len(items):,} of its items, with {tokens:,} tokens." if items else "It fits whole."
        )
        click.echo(f"{fitted.tokens:,} tokens on {fitted.model}. {dropped}", err=True)


@click.command()
@click.argument("file", type=input_file, default="-")
@budget_option
@click.option("-m", "--model", "name", metavar="NAME", required=True, help="An id, repository or folder.")
@json_option
def split(file: str, max_tokens: int, name: str, as_json: bool) -> None:
    """Split FILE, or standard input, into chunks that each fit. Each is printed as a line of JSON."""
    from tokentell import splitting

    model = AnyModel(load_settings(), brief=True).find(name)
    chunks = [chunk._asdict() for chunk in splitting.split(model, read_text(file), max_tokens)]
    if as_json:
        print_json({"model": model.id, "chunks": chunks})
    else:
        click.echo("".join(f"{json.dumps(chunk)}\n" for chunk in chunks), nl=False)
