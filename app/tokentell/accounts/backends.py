"""SQLite for one host and PostgreSQL for several. They differ in how writers lock each other out."""

import selectors
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from filelock import FileLock
from sqlalchemy import URL, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, DisconnectionError

from tokentell.accounts.database import Database, Transaction
from tokentell.errors import SettingsError
from tokentell.settings import Settings

_PING_SECONDS = 3
_POOL = {"pool_size": 8, "max_overflow": 0, "pool_timeout": 10, "pool_use_lifo": True}


def database_for(settings: Settings) -> Database:
    return PostgreSQL(settings.database_url) if settings.database_url else SQLite(settings.data_dir)


class SQLite(Database):
    setting = "TOKENTELL_DATA_DIR"

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "tokentell.db"
        self.name = str(self.path)
        self._writer = threading.Lock()  # SQLite's own wait is a poll, so only processes meet there
        url = URL.create("sqlite", database=self.name)
        super().__init__(create_engine(url, connect_args={"timeout": 30}, **_POOL))

    def exists(self) -> bool:
        """Whether the file is there. A deployment with no stored key and no engine never makes it."""
        return self.path.exists()

    @contextmanager
    def _transaction(self, subject: str, durable: bool) -> Iterator[Transaction]:
        with self._writer, self._engine.begin() as connection:
            # Through the driver itself, these statements take a tenth of the time.
            driver = cast(sqlite3.Connection, connection.connection.driver_connection)
            driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            driver.execute("BEGIN IMMEDIATE")
            yield Transaction(connection, datetime.now(UTC).replace(tzinfo=None))

    def _migrate(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):  # a change of journal mode does not wait for a lock
            if not self.exists():
                self.path.touch(mode=0o600)
            with self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for the writer
            super()._migrate()


class PostgreSQL(Database):
    setting = "TOKENTELL_DATABASE_URL"

    # The network may drop a connection in silence. The operator's URL can set other times.
    _PATIENCE = {"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"}  # noqa: RUF012
    # The server ends the transaction of a host that vanished, and with it the lock.
    _TAKE_LOCK = text(
        "SELECT timezone('UTC', clock_timestamp()),"
        " set_config('idle_in_transaction_session_timeout', '20s', true)"
        " FROM pg_advisory_xact_lock(hashtextextended('tokentell ' || :subject, 0))"
    )

    def __init__(self, address: str) -> None:
        url = self._parsed(address)
        self.name = str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))
        url = url.set(drivername="postgresql+psycopg", query={**self._PATIENCE, **url.query})
        # A stricter level would read from before the lock was had.
        super().__init__(create_engine(url, isolation_level="READ COMMITTED", **_POOL))
        self._is_silent, self._prober = False, threading.Lock()
        event.listen(self._engine, "checkout", _ping)

    @contextmanager
    def _ready(self) -> Iterator[None]:
        """Fail at once if the server is silent and another thread is already waiting for it.

        The other threads are needed for counts.
        """
        from psycopg.errors import ConnectionTimeout

        if (is_probe := self._is_silent) and not self._prober.acquire(blocking=False):
            raise self._unavailable("it does not answer")
        try:
            with super()._ready():
                try:
                    yield
                    self._is_silent = False
                except DBAPIError as error:
                    self._is_silent = isinstance(error.orig, ConnectionTimeout)
                    raise
        finally:
            if is_probe:
                self._prober.release()

    @contextmanager
    def _transaction(self, subject: str, durable: bool) -> Iterator[Transaction]:
        with self._engine.begin() as connection:
            yield Transaction(
                connection, connection.execute(self._TAKE_LOCK, {"subject": subject}).scalar_one()
            )

    def _parsed(self, address: str) -> URL:
        """Parse and check the database's URL. The error never quotes it, since it holds a password."""
        try:
            url = make_url(address.strip())
            url.set(drivername="postgresql+psycopg").get_dialect()().create_connect_args(url)
        except (ArgumentError, ValueError):
            url = None
        if (
            not url
            or url.get_backend_name() not in ("postgres", "postgresql")
            or "@" in f"{url.host}{url.database}{url.query.keys()}"
        ):
            raise SettingsError(
                f"{self.setting}: give postgresql://USER:PASSWORD@HOST/DATABASE, with any @ / : in the "
                "password percent-encoded. For SQLite leave it unset"
            )
        return url


def _ping(connection: Any, *_: object) -> None:
    """Check that a connection from the pool still answers, within a time limit.

    The pool's own ping has no limit, and a frozen server's kernel still acknowledges packets.
    """
    from psycopg import Error

    try:
        connection.pgconn.send_query(b"")
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            answered = selector.select(_PING_SECONDS)
        if answered and list(iter(connection.pgconn.get_result, None)) and not connection.closed:
            return
    except Error:
        pass
    raise DisconnectionError
