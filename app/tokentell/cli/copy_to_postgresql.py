"""tokentell copy-to-postgresql"""

from contextlib import closing

import click

from tokentell.cli.store import open_accounts
from tokentell.settings import load_settings


@click.command("copy-to-postgresql")
def copy_to_postgresql() -> None:
    """Copy the SQLite database into the empty one at TOKENTELL_DATABASE_URL. Stop the service first."""
    from tokentell.accounts.backends import SQLite
    from tokentell.accounts.transfer import copy_all

    settings = load_settings()
    if not settings.database_url:
        raise click.ClickException("set TOKENTELL_DATABASE_URL, or database_url, to where it should go")
    with closing(SQLite(settings.data_dir)) as source:
        if not source.exists():
            raise click.ClickException(f"there is no {source.name}; check TOKENTELL_DATA_DIR")
        for table, rows in copy_all(source, open_accounts().database).items():
            click.echo(f"{table}: {rows:,} rows")
