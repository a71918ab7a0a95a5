"""tokentell serve"""

import re

import click

from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings

_ADDRESS = re.compile(r"(?:unix:|fd://).+|.*:(\d{1,5})")


@click.command()
@click.option("--bind", metavar="HOST:PORT", help="Where to listen.  [default: 127.0.0.1:8000]")
@click.option("--workers", type=click.IntRange(min=1), help="Processes.  [default: one a core, at most 4]")
@click.option("--check", is_flag=True, help="Only check the settings, as before a reload.")
def serve(bind: str | None, workers: int | None, check: bool) -> None:
    """Run the HTTP service under gunicorn."""
    if bind and not ((address := _ADDRESS.fullmatch(bind)) and int(address[1] or 0) <= 65_535):
        raise click.BadParameter("give HOST:PORT, as in 127.0.0.1:8000, or unix:PATH", param_hint="--bind")
    if check:
        click.echo(f"The settings are valid, for {len(Catalogue(load_settings()).with_closed)} models.")
        return
    from tokentell.web.server import Server  # the other commands start faster without Flask

    Server(bind=bind, workers=workers).run()
