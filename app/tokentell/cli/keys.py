"""tokentell keys"""

import re
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from tokentell.accounts.policy import (
    Policy,
    model_ids,
    read_dollars,
    read_expiry,
    read_name,
    read_signed_dollars,
)
from tokentell.accounts.prices import dollars
from tokentell.cli.output import json_option, print_json, print_table
from tokentell.cli.store import open_accounts
from tokentell.conversation import mend_unicode
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings

if TYPE_CHECKING:
    from tokentell.accounts.keys import KeyRecord

F = TypeVar("F", bound=Callable[..., Any])

_COLUMNS = {
    "ID": "id",
    "NAME": "name",
    "STATUS": "status",
    "CREATED": "created_at",
    "EXPIRES": "expires_at",
    "MODELS": "models",
    "BUDGET ($)": "monthly_budget_usd",
    "THIS MONTH ($)": "spent_this_month_usd",
    "RATE LIMIT": "requests_per_minute",
    "BALANCE ($)": "balance_usd",
}

key_argument = click.argument("key", metavar="ID|NAME|KEY", type=mend_unicode)


def _read_rate(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text.strip()):
        raise ValueError("give a whole number from 1 up, with no commas, or `default`")
    return int(text)


def _read_models(text: str) -> list[str]:
    if not (names := [name for name in mend_unicode(text).split(",") if name.strip()]):
        raise ValueError("give ids with commas between them, or `all`")
    return model_ids(Catalogue(load_settings()), names)


def _setting(field: str, read: Callable[[str], object], lifting: str) -> Callable[[str], Policy]:
    """A reader of one part of a policy, which takes the word `lifting` for no limit."""

    def setting(text: str) -> Policy:
        return cast(Policy, {field: None if text.strip().lower() == lifting else read(text)})

    return setting


_RATE = _setting("requests_per_minute", _read_rate, "default")
_POLICY_OPTIONS = {
    "--models": ("ID,…|all", _setting("models", _read_models, "all"), "The models that it may use."),
    "--expires": (
        "DATE|TIME|90d|never",
        _setting("expires_at", read_expiry, "never"),
        "When it stops working, in UTC. A date is the start of that day.",
    ),
    "--budget": (
        "DOLLARS|none",
        _setting("monthly_budget_nanodollars", read_dollars, "none"),
        "What it may spend in each calendar month.",
    ),
    "--rate-limit": ("N|default", _RATE, "Generation requests a minute."),
}


def policy_options(command: F) -> F:
    for flag, (metavar, read, text) in reversed(_POLICY_OPTIONS.items()):
        command = click.option(flag, metavar=metavar, type=read, multiple=True, help=text)(command)
    return command


def _policy(options: dict[str, tuple[Policy, ...]]) -> Policy:
    for name, given in options.items():
        if len(given) > 1:  # the last would win in silence
            raise click.UsageError(f"--{name.replace('_', '-')} is given more than once")
    return reduce(lambda policy, part: policy | part, sum(options.values(), ()), Policy())


@click.group()
def keys() -> None:
    """Manage API keys, their policies and their balances. A running service follows within 2 seconds."""


@keys.command()
@click.argument("name", default="", type=read_name)
@click.option("--credit", metavar="DOLLARS", type=read_dollars, help="A prepaid balance.  [default: none]")
@policy_options
@json_option
def create(name: str, credit: int | None, as_json: bool, **options: tuple[Policy, ...]) -> None:
    """Make a key, and print it this once. NAME is a label for you, which no other working key may have."""
    service = open_accounts().keys
    key = service.create(name, credit, **_policy(options))
    _report(service.find(key), key, as_json, key=key)


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the stored keys. Those in TOKENTELL_API_KEYS are not stored."""
    records = open_accounts().keys.records()
    if as_json:
        print_json([record.as_json() for record in records])
    else:
        _print_records(records)


@keys.command()
@key_argument
@click.option("--name", type=read_name, metavar="NAME", help="A new name.")
@policy_options
@json_option
def change(key: str, name: str | None, as_json: bool, **options: tuple[Policy, ...]) -> None:
    """Change a key's name or policy. What is not given stays as it is."""
    if not (policy := _policy(options)) and name is None:
        raise click.UsageError(f"give one or more of --name, {', '.join(_POLICY_OPTIONS)}")
    service = open_accounts().keys
    service.change(key_id := service.find(key).id, name, **policy)
    if as_json:
        print_json(service.find(key_id).as_json())
    else:
        _print_records([service.find(key_id)])


@keys.command(context_settings={"ignore_unknown_options": True})  # so that -5 is an amount
@key_argument
@click.argument("amount", metavar="DOLLARS", type=read_signed_dollars)
@click.option("--idempotency-key", metavar="TEXT", type=read_name, help="A retry with the same adds nothing.")
@json_option
def credit(key: str, amount: int, idempotency_key: str | None, as_json: bool) -> None:
    """Add to a key's balance, or with a negative amount take from it. From then on the key is prepaid."""
    service = open_accounts().keys
    service.credit(key_id := service.find(key).id, amount, idempotency_key)
    record = service.find(key_id)
    _report(record, f"The balance of {key_id} is ${dollars(record.balance_nanodollars or 0):f}", as_json)


@keys.command()
@key_argument
@click.argument("rate", metavar="N|default", type=_RATE)
@json_option
def limit(key: str, rate: Policy, as_json: bool) -> None:
    """Set how many generation requests a key may make in a minute."""
    accounts = open_accounts()
    accounts.keys.change(key_id := accounts.keys.find(key).id, **rate)
    line = f"{key_id} may make {accounts.ledger.account(key_id).requests_per_minute} requests a minute"
    _report(accounts.keys.find(key_id), line, as_json)


@keys.command()
@key_argument
@json_option
def rotate(key: str, as_json: bool) -> None:
    """Replace a key, and print the new one this once. It keeps its id, policy, balance and log."""
    service = open_accounts().keys
    new = service.rotate(service.find(key).id)
    _report(service.find(new), new, as_json, key=new)


@keys.command()
@key_argument
@json_option
def revoke(key: str, as_json: bool) -> None:
    """Stop a key for good."""
    service = open_accounts().keys
    service.revoke(key_id := service.find(key).id)
    _report(service.find(key_id), f"Revoked {key_id}", as_json)


def _report(record: "KeyRecord", line: str, as_json: bool, **more: str) -> None:
    if record.status == "expired":
        click.echo(f"Warning: this key expired at {record.expires_at} UTC", err=True)
    if as_json:
        print_json(record.as_json() | more)
    else:
        click.echo(line)


def _print_records(records: list["KeyRecord"]) -> None:
    rows = (own.as_json() | {"models": own.models and ",".join(own.models)} for own in records)
    print_table(list(_COLUMNS), ([row[name] for name in _COLUMNS.values()] for row in rows))
