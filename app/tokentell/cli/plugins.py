"""tokentell plugins"""

import sys

import click

from tokentell.cli.output import json_option, print_json, print_table, printable
from tokentell.conversation import Json
from tokentell.errors import ModelUnavailable
from tokentell.models.discovery import Plugin, discover


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def plugins(context: click.Context, as_json: bool) -> None:
    """Show the plugins that were found, their packages, and what failed to load."""
    if context.invoked_subcommand:
        return
    click.echo(f"Environment: {sys.prefix}", err=True)
    found = list(map(_described, discover().plugins))
    if as_json:
        print_json(found)
    else:
        rows = (
            [p["name"], p["package"], p["version"], ", ".join(p["models"] + p["problems"])] for p in found
        )
        print_table(["PLUGIN", "PACKAGE", "VERSION", "MODELS, OR WHY NOT"], rows)


def _described(plugin: Plugin) -> Json:
    package = plugin.entry.dist
    return {
        "name": plugin.entry.name,
        "package": package and package.name,
        "version": package and package.version,
        "models": plugin.model_ids,
        "problems": plugin.problems,
    }


@plugins.command()
@click.argument("name")
def check(name: str) -> None:
    """Test the plugin NAME on each of its models. Their files are downloaded if they are not here."""
    from tokentell.testing import CheckFailed, checks  # the other commands start faster without the readers

    all_checks, failed = checks(name), 0
    for one in all_checks:
        try:
            one()
            click.echo(f"ok      {one}")
        except (CheckFailed, ModelUnavailable) as error:
            failed += 1
            verdict = "FAILED" if isinstance(error, CheckFailed) else "NOT RUN"
            click.echo(f"{verdict:7} {one}\n        {printable(str(error))}")
    if failed:
        raise click.ClickException(f"{failed} of {len(all_checks)} checks did not pass")
    click.echo(f"All {len(all_checks)} checks passed.")
