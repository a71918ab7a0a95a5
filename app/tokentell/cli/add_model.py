"""tokentell models add"""

import json
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path

import click

from tokentell.cli.output import left_out_note, printable
from tokentell.conversation import Json
from tokentell.models.by_name import AnyModel
from tokentell.models.claims import ByClaim
from tokentell.models.served import ServedModel
from tokentell.models.status import Status, load_status
from tokentell.plugin import Family, TemplateRenderer, Thinking
from tokentell.settings import load_settings

_IF_NOT = {
    "leading_system": "system text is sent as a user message",
    "later_system": "a later system message is sent as a user message",
    "system_in_loops": "in a tool loop, system text is sent as a user message",
    "optional_system": "a conversation with no system message is given an empty one",
    "adjacent_users": "adjacent user messages are joined",
    "any_turn_order": "a short message is put in where users and answers do not alternate",
    "text_beside_calls": "the text beside a call is sent as a message of its own",
    "any_call_id": "call ids are made nine letters and digits",
    "bare_tools": "a tool with no description or schema is given empty ones",
    "parallel_calls": "several calls in one turn are refused",
    "results": "tool results are refused",
}


@click.command()
@click.argument("name", metavar="REPOSITORY[@REVISION]|FOLDER")
@click.option("--id", "model_id", help="What callers will name it. By default the last part of its name.")
def add(name: str, model_id: str | None) -> None:
    """Try a model, and add it to the file that TOKENTELL_CONFIG names, or else to ./tokentell.toml."""
    path = Path(os.environ.get("TOKENTELL_CONFIG") or "tokentell.toml")
    catalogue = AnyModel(
        load_settings(os.environ | {"TOKENTELL_CONFIG": str(path) if path.exists() else ""}), brief=True
    )
    model = catalogue.find(name)
    if model in catalogue.with_closed and not model_id:
        raise click.ClickException(f"{name} is already served, as {model.id}; give --id to add it again")
    model_id = model_id or (model.settings.folder or Path(model.model.repository)).name
    if catalogue.is_taken(model_id):
        raise click.ClickException(f"the id {model_id} is taken; give another with --id")
    status = load_status(model, download=True)
    if status.state == "missing":
        raise click.ClickException(f"{name} is not added: {status.problem}")
    table = _table(model, catalogue, model_id)
    _append(path, model_id, table)
    pin = f", at {table['revision']}" if "revision" in table else ""
    click.echo(printable(f"Added {model_id} to {path}{pin}"))
    for finding in _findings(model, status):
        click.echo(printable(f"  {finding}"))
    restart = f"start the service again with TOKENTELL_CONFIG={path.resolve()}"
    click.echo(f"To serve it, {'reload the service' if os.environ.get('TOKENTELL_CONFIG') else restart}.")


def _table(model: ServedModel, catalogue: AnyModel, model_id: str) -> Json:
    repository, files = model.model.repository, model.files(download=True)
    table: Json = {"like": offer.model.id} if (offer := catalogue.offered_as(repository)) else {}
    if model.settings.folder:
        return table | {"folder": str(model.settings.folder)}
    table["repository"] = repository
    if not files.is_local:
        table["revision"] = files.hub.commit
    if not (catalogue.is_taken(repository) or model_id.lower() == repository.lower()):
        table["aliases"] = [repository]
    return table


def _append(path: Path, model_id: str, table: Json) -> None:
    """Add the table at the end, so that all else in the file stays as it is. JSON's values are TOML's too."""
    quoted = json.JSONEncoder(ensure_ascii=False).encode
    lines = [
        f"[models.{quoted(model_id)}]",
        *(f"{key} = {quoted(value)}" for key, value in table.items()),
        "",
    ]
    try:
        before = path.read_bytes() if path.exists() else b""
        end = "\r\n" if b"\r\n" in before else "\n"
        gap = [] if not before else [""] if before.endswith(b"\n") else ["", ""]
        addition = end.join(gap + lines).encode()
        tomllib.loads((before + addition).decode("utf-8-sig"))
        with path.open("ab") as file:
            file.write(addition)
    except (OSError, ValueError) as error:
        raise click.ClickException(
            "\n".join([f"cannot add to {path} ({error}). Write this there:", *lines])
        ) from None


def _findings(model: ServedModel, status: Status) -> Iterator[str]:
    family = model.family.claimant if isinstance(model.family, ByClaim) else model.family
    yield f"Files: {', '.join(file.name for file in status.files)}"
    if status.problem:
        yield f"It counts only text: {status.problem}"
        return
    yield "Format: its chat template" if type(family) is Family else f"Format: {type(family).__name__}'s"
    if switched := sorted(filter(model.has_option, model.thinking_options(Thinking("on", "high")))):
        yield f"Thinking: a request sets {' and '.join(switched)}"
    if isinstance(model.renderer, TemplateRenderer) and (forced := model.renderer.forced_format):
        yield f"Note: vLLM has to be started with --chat-template-content-format {forced}"
    if status.left_out:
        yield f"Note: {left_out_note(status.left_out)}, and a generation that has them is refused"
    yield from (
        f"Note: {effect}" for flag, effect in _IF_NOT.items() if not getattr(model.renderer.quirks, flag)
    )
