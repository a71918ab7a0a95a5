"""The database, for the commands that use it. The others start faster without SQLAlchemy."""

from typing import TYPE_CHECKING

import click

from tokentell.settings import load_settings

if TYPE_CHECKING:
    from tokentell.accounts.accounts import Accounts


def open_accounts() -> "Accounts":
    from tokentell.accounts.accounts import Accounts

    accounts = Accounts(load_settings())
    click.echo(f"Database: {accounts.database.name}", err=True)
    click.get_current_context().call_on_close(accounts.database.close)
    return accounts
