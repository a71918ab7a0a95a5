"""The database, for the commands that use it. The others start faster without SQLAlchemy."""

import re
from typing import TYPE_CHECKING

import click

from tokentell.conversation import mend_unicode
from tokentell.settings import load_settings

if TYPE_CHECKING:
    from tokentell.accounts.accounts import Accounts


def open_accounts() -> "Accounts":
    from tokentell.accounts.accounts import Accounts

    accounts = Accounts(load_settings())
    click.echo(f"Database: {accounts.database.name}", err=True)
    click.get_current_context().call_on_close(accounts.database.close)
    return accounts


def stored_key(accounts: "Accounts", handle: str) -> str:
    """Return the id of the one stored key that `handle` stands for, as its id, its name or the key itself."""
    return _only(accounts.keys.matching(mend_unicode(handle)))


def any_key(accounts: "Accounts", handle: str) -> str:
    """Return a key's id as `stored_key` does, but accept a key from the environment, or a bare id, too."""
    if found := accounts.keys.matching(handle := mend_unicode(handle)):
        return _only(found)
    if known := accounts.checker.identify(handle):
        return known.key_id
    return _only([handle] if re.fullmatch("[0-9a-f]{16}", handle) else [])


def _only(found: list[str]) -> str:
    if not found:
        raise click.ClickException("no stored key matches; `tokentell keys list` shows their ids")
    if len(found) > 1:
        raise click.ClickException(f"{len(found)} keys have that name; give one's id: {', '.join(found)}")
    return found[0]
