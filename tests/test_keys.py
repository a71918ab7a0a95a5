"""Keys and the database that holds them."""

import hashlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from postgres import PASSWORD
from processes import environment, tokentell
from support import ROOT, on_both_databases, say
from tokentell import Settings, SettingsError
from tokentell.accounts.accounts import Accounts
from tokentell.accounts.backends import database_for
from tokentell.accounts.ledger import Call
from tokentell.accounts.prices import Prices
from tokentell.accounts.tables import metadata
from tokentell.accounts.usage import Selection
from tokentell.errors import DatabaseUnavailable
from tokentell.events import Usage


def work(accounts, *keys):
    return [bool(accounts.checker.identify(key)) for key in keys]


def test_only_a_hash_is_stored_and_only_the_owner_reads_it(accounts):
    key, path = accounts.keys.create("mine"), accounts.database.path
    assert key[3:].encode() not in b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert path.stat().st_mode & 0o077 == 0
    assert work(accounts, key, key[:-1], "") == [True, False, False]


def test_a_check_does_not_query_every_time(accounts, monkeypatch):
    key, queries, reading = accounts.keys.create(""), [], accounts.database.reading
    monkeypatch.setattr(accounts.database, "reading", lambda: queries.append(1) or reading())
    assert work(accounts, *[key, "wrong"] * 50) == [True, False] * 50
    assert len(queries) < 10


def test_environment_keys_need_no_database(client, accounts):
    assert work(accounts, "secret", "b") == [True, False]
    assert {client.get(path).status_code for path in ("/readyz", "/v1/usage", "/v1/balance")} == {200}
    assert not accounts.database.path.parent.exists()


@on_both_databases
def test_the_migrations_build_the_tables_that_the_code_uses(accounts):
    with accounts.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@on_both_databases
def test_processes_that_start_together_migrate_once(accounts, settings, tmp_path):
    env = environment(tmp_path, TOKENTELL_DATABASE_URL=settings.database_url or "")
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: tokentell(env, "keys", "create"), range(4)))
    assert work(accounts, *(run.stdout.strip() for run in runs)) == [True] * 4


@on_both_databases
def test_a_later_versions_database_is_refused(accounts, settings):
    with accounts.database.writing("test") as (connection, _):
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with (
        closing(database_for(settings)) as later,
        pytest.raises(DatabaseUnavailable, match="a later version"),
    ):
        later.check()


@pytest.fixture
def released(settings):
    """The database of schema 0002, with a key and two calls."""
    settings.data_dir.mkdir()
    with closing(sqlite3.connect(settings.data_dir / "tokentell.db")) as connection:
        connection.executescript((ROOT / "tests/schema_0002.sql").read_text())


def check_released_data(accounts):
    old = hashlib.sha256(b"old").hexdigest()[:16]
    assert accounts.checker.identify("old").key_id == old
    account = accounts.ledger.account(old)
    assert (account.credit, account.balance) == (None, None)
    assert account.held == 0
    accounts.ledger.admit(Call("new", old, "m", "/", Prices(1, 1)), 1, Usage(1, 0, 1, 0))
    rows = [
        (r["request_id"], r["cost_nanodollars"], r["key_name"]) for r in accounts.usage.rows(Selection(old))
    ]
    assert rows == [("new", 0, "laptop"), ("req_2", 1028848, "laptop"), ("req_1", 2462000, "laptop")]
    (sums,) = accounts.usage.sums(Selection(old), ["key_name"])
    assert (sums["requests"], sums["cost_nanodollars"]) == (3, 1028848 + 2462000)


def test_a_released_database_opens_whole(released, accounts):
    check_released_data(accounts)


@pytest.fixture
def released_0004(settings, monkeypatch):
    settings.data_dir.mkdir()
    with closing(sqlite3.connect(settings.data_dir / "tokentell.db")) as connection:
        connection.executescript((ROOT / "tests/schema_0004.sql").read_text())
    monkeypatch.setattr(time, "time", lambda: 1_798_905_300)  # a few seconds after it was written


def test_so_does_one_of_schema_0004_with_its_cached_blocks(released_0004, gateway, accounts):
    (key,) = accounts.keys.records()
    assert key.balance_nanodollars == 999_937_760
    assert [row.cost_nanodollars for row in gateway.rows()] == [62_240, 2_451_000]
    chat, earlier = {"messages": [say("user", " jar" * 3917)]}, "msg_0558c90bb801bb944c64df2c"
    reply = gateway.post("messages", chat, diagnostics={"previous_message_id": earlier}).json
    assert reply["usage"]["cache_read_input_tokens"] == 2 * 1568
    assert reply["diagnostics"]["cache_miss_reason"]["type"] == "unavailable"


def test_a_released_database_is_copied_to_postgresql_once(released, settings, postgres, tmp_path):
    env = environment(tmp_path, TOKENTELL_DATABASE_URL=(url := postgres.new_database()))
    first, second = (tokentell(env, "copy-to-postgresql") for _ in range(2))
    assert {"api_keys: 1 rows", "prefix_blocks: 1 rows", "usage_log: 2 rows"} < set(first.stdout.splitlines())
    assert (second.returncode, "is not empty" in second.stderr, PASSWORD in second.stderr) == (1, True, False)
    with closing((accounts := Accounts(replace(settings, database_url=url))).database):
        check_released_data(accounts)


@pytest.mark.parametrize(
    "url",
    [
        "sqlite:///pw",
        "postgresql://me:a@127.0.0.1/pw@127.0.0.1/a",
        "postgresql://me:pw@127.0.0.1/a?port=x",
        "pw",
        "postgresql://me:pw@127.0.0.1:port/a",
        "postgresql://me:a@pw@127.0.0.1/a",
    ],
)
def test_a_wrong_url_is_named_and_not_quoted(url):
    with pytest.raises(SettingsError, match="TOKENTELL_DATABASE_URL: give postgresql://") as refusal:
        database_for(Settings(database_url=url))
    assert "pw" not in str(refusal.value)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_frozen_database_is_given_up_on_and_then_holds_one_thread(accounts, postgres):
    def fault(_=None):
        with pytest.raises(DatabaseUnavailable) as refusal:
            accounts.database.check()
        return str(refusal.value).rpartition("): ")[2]

    accounts.database.check()
    with postgres.frozen(), ThreadPoolExecutor(4) as pool:
        assert "timeout" in fault()
        assert list(pool.map(fault, range(4))).count("it does not answer") == 3
    assert accounts.keys.records() == []
