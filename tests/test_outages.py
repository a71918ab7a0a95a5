"""A database that is locked, read-only or full, and the ways in which PostgreSQL is reached."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import psycopg
import pytest
from sqlalchemy import event

from engine import answer, delta
from fleet import fleet_of
from gateway import PATHS
from postgres import PASSWORD, pgbouncer_before, standby_of
from processes import free_port, wait_for
from support import client_of, on_both_databases, say
from tokentell.accounts import backends
from tokentell.accounts.accounts import Accounts
from tokentell.accounts.identity import key_id
from tokentell.accounts.usage import Selection

LONG = {"messages": [say("user", " jar" * 3917)]}  # 4,000 tokens


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(backends, "LOCK_SECONDS", 0.5)


@contextmanager
def locked(settings):
    if settings.database_url:
        with psycopg.connect(settings.database_url) as other:
            other.execute("LOCK usage_log, fingerprints, stored_records IN EXCLUSIVE MODE")
            yield
    else:
        with closing(sqlite3.connect(settings.data_dir / "tokentell.db", check_same_thread=False)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield


@on_both_databases
def test_while_it_is_locked_generations_get_a_503_and_counts_go_on(gateway, accounts, settings):
    accounts.database.check()
    with locked(settings), ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: gateway.post().status_code, range(6))) == {503}
        assert gateway.post(path="/v1/tokenize").status_code == 200
        assert gateway.client.get("/readyz").status_code == 503
    assert gateway.engine.requests == []
    assert gateway.post().status_code == 200


def test_writers_do_not_each_wait_for_a_lock_in_turn(gateway, accounts, settings):
    accounts.database.check()
    tries = []
    event.listen(accounts.database._engine, "begin", tries.append)
    with locked(settings), ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: gateway.post().status_code, range(20))) == {503}
    assert 0 < len(tries) < 10


@on_both_databases
@pytest.mark.parametrize("format_name", PATHS)
def test_a_call_that_ends_in_an_outage_ends_whole_and_is_billed_after_it(
    gateway, accounts, settings, format_name
):
    key, outage = accounts.keys.create("", credit=10**9), locked(settings)
    gateway.post(chat=LONG, key=key)
    before = accounts.ledger.account(key_id(key)).balance
    gateway.engine.script = lambda _: outage.__enter__() or answer(*[delta(content=" jar")] * 600, output=600)
    assert gateway.usage(format_name, LONG, key=key, stream=True) == (4000, 3136)
    assert gateway.last_row().outcome == "unfinished"
    outage.__exit__(None, None, None)
    wait_for(lambda: gateway.last_row().outcome == "completed")
    assert before - accounts.ledger.account(key_id(key)).balance == 864 * 610 + 3136 * 153 + 600 * 2200


def test_a_stop_waits_to_bill_it(tmp_path, deepseek_dir, engine, settings):
    outage = locked(settings)
    engine.script = lambda _: outage.__enter__() or answer()
    with fleet_of(1, tmp_path, deepseek_dir, engine, workers=1) as fleet:
        assert fleet.post("from-the-environment").status_code == 200
        fleet.instances[0].terminate()
        wait_for(lambda: "Worker exiting" in fleet.instances[0].log.read_text())
        outage.__exit__(None, None, None)
        wait_for(lambda: [row["outcome"] for row in fleet.accounts.usage.rows(Selection())] == ["completed"])


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_report_does_not_wait_for_a_locked_table(client, accounts, settings):
    accounts.database.check()
    with psycopg.connect(settings.database_url) as other:
        other.execute("LOCK usage_log")
        assert client.get("/v1/usage").status_code == 503


@pytest.mark.parametrize("pragma", ["query_only = true", "max_page_count = 1"], ids=["read-only", "full"])
def test_a_database_that_cannot_be_written_is_not_ready(client, accounts, pragma):
    accounts.database.check()
    accounts.database.close()
    event.listen(accounts.database._engine, "connect", lambda driver, _: driver.execute(f"PRAGMA {pragma}"))
    assert client.get("/readyz").status_code == 503
    assert client.get("/healthz").status_code == 200


@contextmanager
def reached_at(url, gateway, settings):
    with closing((accounts := Accounts(settings := replace(settings, database_url=url))).database):
        gateway.client = client_of(gateway.catalogue, settings, accounts)
        yield accounts


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_standby_is_not_ready_and_a_list_of_hosts_finds_the_primary(gateway, accounts, settings, postgres):
    accounts.database.check()
    primary = f"127.0.0.1:{postgres.port}"
    with standby_of(postgres) as standby:
        with reached_at(
            settings.database_url.replace(primary, f"127.0.0.1:{standby.port}"), gateway, settings
        ):
            assert gateway.client.get("/v1/usage").status_code == 200
            assert gateway.client.get("/readyz").status_code == 503
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{standby.port},{primary}"
        with reached_at(settings.database_url.replace(primary, hosts), gateway, settings) as own:
            assert gateway.post().status_code == 200
            assert str(standby.port) in own.database.name
            assert PASSWORD not in own.database.name


@pytest.mark.parametrize("backend", ["postgresql"])
def test_behind_pgbouncer_in_transaction_mode(gateway, settings, postgres):
    with (
        pgbouncer_before(postgres) as port,
        reached_at(
            settings.database_url.replace(str(postgres.port), str(port)), gateway, settings
        ) as accounts,
        ThreadPoolExecutor(6) as pool,
    ):
        key = accounts.keys.create("", credit=10**9)
        assert set(pool.map(lambda _: gateway.post("responses", key=key).status_code, range(60))) == {200}
        assert accounts.ledger.account(key_id(key)).balance == 10**9 - 60 * (84 * 610 + 5 * 2200)
