"""tokentell models"""

import shutil
from pathlib import Path

import click

from tokentell.cli.add_model import add
from tokentell.cli.output import json_option, print_json, print_table
from tokentell.engines.health import engine_faults
from tokentell.models.by_name import AnyModel
from tokentell.models.catalogue import Catalogue
from tokentell.models.status import Status, load_status
from tokentell.plugin import Model
from tokentell.settings import load_settings


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def models(context: click.Context, as_json: bool) -> None:
    """Show what is ready, what is missing and why, which engines answer, and which files are pinned."""
    if context.invoked_subcommand:
        return
    catalogue = Catalogue(load_settings(), brief=True)
    statuses = {model.id: load_status(model, download=False) for model in catalogue.with_closed}
    faults = engine_faults(catalogue.with_closed)
    engines = {model_id: "down" if fault else "up" for model_id, fault in faults.items()}
    if as_json:
        print_json(
            [
                {"id": id_, **status._asdict(), "files": [file._asdict() for file in status.files]}
                | {"engine": engines.get(id_), "engine_problem": faults.get(id_)}
                for id_, status in statuses.items()
            ]
        )
    else:
        rows = (
            [id_, _state(s), engines.get(id_), _pins(s), s.problem or _place(s)]
            for id_, s in statuses.items()
        )
        print_table(["MODEL", "STATE", "ENGINE", "FILES", "WHERE, OR WHY NOT"], rows)
    for model_id in filter(faults.get, faults):
        click.echo(f"Warning: the engine of {model_id} is down: {faults[model_id]}", err=True)
    for problem in catalogue.problems:
        click.echo(f"Warning: {problem}", err=True)


models.add_command(add)


@models.command()
@click.argument("names", metavar="[MODEL]...", nargs=-1)
@click.option(
    "--to",
    "target",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also copy the files here, to serve as TOKENTELL_MODELS_DIR on a machine with no network.",
)
def pull(names: tuple[str, ...], target: Path | None) -> None:
    """Download the files of the models named, or of all."""
    catalogue = AnyModel(load_settings(), brief=True)
    chosen = [catalogue.find(name) for name in names] or list(catalogue)
    if target:
        _refuse_two_revisions_of_one_repository(catalogue)
    failed = 0
    for number, model in enumerate(chosen, 1):
        click.echo(f"[{number}/{len(chosen)}] {model.id}")
        status = load_status(model, download=True)
        for file in status.files:
            if target and not model.settings.folder:
                _copy(file.path, target / model.model.repository / file.name)
            click.echo(f"  {file.name}: {file.path.stat().st_size:,} bytes, {file.pin}")
        if status.problem:
            click.echo(f"  {status.state}: {status.problem}", err=True)
            failed += 1
    if failed:
        raise click.ClickException(f"{failed} of {len(chosen)} models are not ready")


def _refuse_two_revisions_of_one_repository(catalogue: Catalogue) -> None:
    first: dict[str, Model] = {}
    for model in (served.model for served in catalogue if not served.settings.folder):
        other = first.setdefault(model.repository, model)
        if other.revision != model.revision:
            raise click.ClickException(
                f"{other.id} and {model.id} are two revisions of {model.repository}, and a models folder "
                "holds only one; give one of them a `folder` of its own, or switch it off"
            )


def _state(status: Status) -> str:
    return f"{status.state}, but no {' or '.join(status.left_out)}" if status.left_out else status.state


def _pins(status: Status) -> str | None:
    others = [f"{file.name}: {file.pin}" for file in status.files if file.pin != "pinned"]
    return ", ".join(others) or ("pinned" if status.files else None)


def _place(status: Status) -> str:
    return ", ".join(dict.fromkeys(str(file.path.parent) for file in status.files))


def _copy(source: Path, destination: Path) -> None:
    partial = destination.with_name(f"{destination.name}.partial")  # a service may be reading the folder
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, partial)
        partial.replace(destination)
    except OSError as error:
        raise click.ClickException(f"cannot write {destination}: {error}") from None
