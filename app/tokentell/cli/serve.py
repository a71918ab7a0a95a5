"""tokentell serve"""

import click


@click.command()
@click.option("--bind", metavar="HOST:PORT", help="Where to listen.  [default: 127.0.0.1:8000]")
@click.option("--workers", type=click.IntRange(min=1), help="Processes.  [default: one a core, at most 4]")
def serve(bind: str | None, workers: int | None) -> None:
    """Run the HTTP service under gunicorn."""
    from tokentell.web.server import Server  # the other commands start faster without Flask

    Server(bind=bind, workers=workers).run()
