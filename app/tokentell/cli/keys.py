"""tokentell keys"""

import re
from decimal import Decimal
from typing import Any

import click

from tokentell.accounts.prices import dollars
from tokentell.cli.output import json_option, print_json, print_table
from tokentell.cli.store import open_accounts, stored_key
from tokentell.conversation import mend_unicode

_AMOUNT = re.compile(r"([-+]?)\$?(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})")
_RATE = click.IntRange(1, 10**9)

key_argument = click.argument("key", metavar="ID|NAME|KEY")


def _nanodollars(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (amount := _AMOUNT.fullmatch(text.strip())):
        raise click.BadParameter(
            "give dollars as in 1250.50: no commas, and at most nine digits on each side"
        )
    return int(Decimal(amount[1] + amount[2]).scaleb(9))


@click.group()
def keys() -> None:
    """Manage API keys, their balances and their rate limits."""


@keys.command()
@click.argument("name", default="")
@click.option(
    "--credit", metavar="DOLLARS", callback=_nanodollars, help="A prepaid balance.  [default: none]"
)
@click.option("--rate-limit", metavar="N", type=_RATE, help="Generation requests a minute.")
def create(name: str, credit: int | None, rate_limit: int | None) -> None:
    """Make a key, and print it this once. NAME is a label for you."""
    if credit and credit < 0:
        raise click.BadParameter("it cannot be negative", param_hint="--credit")
    click.echo(open_accounts().keys.create(mend_unicode(name), credit, rate_limit))


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the stored keys. Those in TOKENTELL_API_KEYS are not stored."""
    records = open_accounts().keys.records()
    if as_json:
        print_json([record._asdict() for record in records])
        return
    rows: list[list[Any]] = [
        [*r[:4], r.requests_per_minute, r.balance_nanodollars and dollars(r.balance_nanodollars)]
        for r in records
    ]
    print_table(["ID", "NAME", "CREATED (UTC)", "REVOKED (UTC)", "RATE LIMIT", "BALANCE ($)"], rows)


@keys.command(context_settings={"ignore_unknown_options": True})  # so that -5 is an amount
@key_argument
@click.argument("amount", metavar="DOLLARS", callback=_nanodollars)
def credit(key: str, amount: int) -> None:
    """Add to a key's balance, or with a negative amount take from it. From then on the key is prepaid."""
    accounts = open_accounts()
    key_id = stored_key(accounts, key)
    if amount > 0 and any(record.id == key_id and record.revoked_at for record in accounts.keys.records()):
        raise click.ClickException(f"{key_id} is revoked, so it could not spend the credit")
    click.echo(f"The balance of {key_id} is ${dollars(accounts.ledger.add_credit(key_id, amount)):f}")


@keys.command()
@key_argument
@click.argument("rate", metavar="N|default")
def limit(key: str, rate: str) -> None:
    """Set how many generation requests a key may make in a minute."""
    if not re.fullmatch(r"[1-9]\d{0,8}|default", rate := rate.lower()):
        raise click.BadParameter(
            "give a whole number from 1 up, with no commas, or `default`", param_hint="N"
        )
    number = None if rate == "default" else int(rate)
    accounts = open_accounts()
    key_id = stored_key(accounts, key)
    accounts.ledger.set_rate(key_id, number)
    click.echo(f"{key_id} may make {accounts.ledger.account(key_id).requests_per_minute} requests a minute")


@keys.command()
@key_argument
def revoke(key: str) -> None:
    """Stop a key. A running service refuses it within 2 seconds."""
    accounts = open_accounts()
    key_id = stored_key(accounts, key)
    accounts.keys.revoke(key_id)
    click.echo(f"Revoked {key_id}")
