"""tokentell keys"""

from typing import TYPE_CHECKING

import click

from tokentell.cli.output import json_option, print_json, print_table
from tokentell.conversation import mend_unicode
from tokentell.settings import load_settings

if TYPE_CHECKING:
    from tokentell.accounts.keys import KeyStore


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name", default="")
def create(name: str) -> None:
    """Make a key, and print it this once. NAME is a label for you."""
    click.echo(_store().create(mend_unicode(name)))


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the stored keys. Those in TOKENTELL_API_KEYS are not stored."""
    records = _store().records()
    if as_json:
        print_json([record._asdict() for record in records])
    else:
        print_table(["ID", "NAME", "CREATED (UTC)", "REVOKED (UTC)"], records)


@keys.command()
@click.argument("key", metavar="ID|NAME|KEY")
def revoke(key: str) -> None:
    """Stop a key. A running service refuses it within 5 seconds."""
    store = _store()
    found = store.matching(mend_unicode(key))
    if not found:
        raise click.ClickException("no stored key matches; `tokentell keys list` shows their ids")
    if len(found) > 1:
        raise click.ClickException(f"{len(found)} keys have that name; give one's id: {', '.join(found)}")
    store.revoke(found[0])
    click.echo(f"Revoked {found[0]}")


def _store() -> "KeyStore":
    # The other commands start faster without SQLAlchemy.
    from tokentell.accounts.database import Database
    from tokentell.accounts.keys import KeyStore

    database = Database(load_settings().data_dir)
    click.echo(f"Database: {database.path}", err=True)
    click.get_current_context().call_on_close(database.close)
    return KeyStore(database)
