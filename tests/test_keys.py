import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from processes import environment, tokentell
from tokentell.accounts.database import Database
from tokentell.accounts.keys import KeyChecker, KeyStore
from tokentell.accounts.tables import metadata
from tokentell.errors import DatabaseUnavailable


@pytest.fixture
def store(tmp_path):
    with closing(Database(tmp_path / "data")) as database:
        yield KeyStore(database)


def test_only_a_hash_is_stored_and_only_the_owner_reads_it(store):
    key = store.create("mine")
    assert key[3:].encode() not in b"".join(
        path.read_bytes() for path in store.database.path.parent.iterdir()
    )
    assert store.database.path.stat().st_mode & 0o077 == 0
    assert [bool(KeyChecker(store).identify(offered)) for offered in (key, key[:-1], "")] == [
        True,
        False,
        False,
    ]


def test_a_check_does_not_query_every_time(store, monkeypatch):
    key, queries, transaction = store.create(""), [], store.database.transaction
    monkeypatch.setattr(store.database, "transaction", lambda: queries.append(1) or transaction())
    checker = KeyChecker(store)
    assert [bool(checker.identify(offered)) for offered in [key, "wrong"] * 50] == [True, False] * 50
    assert len(queries) < 10


def test_environment_keys_need_no_database(store):
    checker = KeyChecker(store, ["a"])
    assert (bool(checker.identify("a")), bool(checker.identify("b"))) == (True, False)
    assert not store.database.path.parent.exists()


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_processes_that_start_together_migrate_once(store, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: tokentell(environment(tmp_path), "keys", "create"), range(4)))
    assert [bool(KeyChecker(store).identify(run.stdout.strip())) for run in runs] == [True] * 4


def test_a_later_versions_database_is_refused(store):
    store.create("")
    with closing(sqlite3.connect(store.database.path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(DatabaseUnavailable, match="a later version"):
        KeyStore(Database(store.database.path.parent)).records()


def test_keys_from_the_first_schema_survive_the_migrations(store):
    store.database.path.parent.mkdir()
    with closing(sqlite3.connect(store.database.path)) as connection:
        connection.executescript(f"""
            CREATE TABLE alembic_version (version_num TEXT); INSERT INTO alembic_version VALUES ('0001');
            CREATE TABLE api_keys (id TEXT, sha256 TEXT, name TEXT, created_at DATETIME, revoked_at DATETIME);
            INSERT INTO api_keys
            VALUES ('a', '{hashlib.sha256(b"old").hexdigest()}', '', '2027-01-01 00:00:00', NULL);
        """)
    assert KeyChecker(store).identify("old")
