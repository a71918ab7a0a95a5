"""SQLite for one host and PostgreSQL for several. They differ in how writers lock each other out."""

import re
import selectors
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, DisconnectionError

from tokentell.accounts.database import LOCK_SECONDS, SCHEMA, Database, Transaction
from tokentell.errors import SettingsError
from tokentell.settings import Settings

_PING_SECONDS = 3
_SEVERAL_HOSTS = re.compile(r"(?P<before>.*?://(?:[^@]*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<after>[^@]*)")
_POOL = {"pool_size": 8, "max_overflow": 0, "pool_timeout": LOCK_SECONDS, "pool_use_lifo": True}


def database_for(settings: Settings) -> Database:
    return PostgreSQL(settings.database_url) if settings.database_url else SQLite(settings.data_dir)


class SQLite(Database):
    setting = "TOKENTELL_DATA_DIR"

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "tokentell.db"
        self.name = str(self.path)
        self._writer = threading.Lock()  # SQLite's own wait is a poll, so only processes meet there
        self._writing: Connection | None = None  # kept, since taking it from the pool would be a third more
        url = URL.create("sqlite", database=self.name)
        super().__init__(create_engine(url, connect_args={"timeout": LOCK_SECONDS}, **_POOL))

    def exists(self) -> bool:
        """Whether the file is there. A deployment with no stored key and no engine never makes it."""
        return self.path.exists()

    @contextmanager
    def _transaction(self, subject: str, durable: bool) -> Iterator[Transaction]:
        arrived = time.monotonic()
        with self._writer, self._unless_locked_since(arrived):
            connection, self._writing = self._writing or self._engine.connect(), None
            try:
                with connection.begin():
                    # Through the driver itself, these statements take a tenth of the time.
                    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
                    driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    driver.execute("BEGIN IMMEDIATE")
                    yield Transaction(connection, self.now(connection))
            except BaseException:
                connection.close()  # the pool rolls back what a failed commit has left open
                raise
            self._writing = connection

    def close(self) -> None:
        with self._writer:
            if self._writing:
                self._writing.close()
            self._writing = None
        super().close()

    def now(self, connection: Connection) -> datetime:
        return datetime.now(UTC).replace(tzinfo=None)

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
    _NOW = "timezone('UTC', clock_timestamp())"
    # The server ends the transaction of a host that vanished, and with it the lock. The lock's name is made
    # from the setting's result, so that the setting comes first.
    _TAKE_LOCK = text(
        f"SELECT {_NOW}, set_config('idle_in_transaction_session_timeout', '20s', true)"
        " FROM pg_advisory_xact_lock(hashtextextended("
        "'tokentell ' || :subject || left(set_config('lock_timeout', :patience, true), 0), 0))"
    )

    def __init__(self, address: str) -> None:
        url = self._parsed(address)
        hosts = {name: url.query[name] for name in ("host", "port") if name in url.query}
        self.name = unquote(
            str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, hosts))
        )
        url = url.set(drivername="postgresql+psycopg", query={**self._PATIENCE, **url.query})
        # A stricter level of isolation would read from before the lock was had.
        # Behind PgBouncer, the next transaction's connection would not have a prepared statement.
        options = {"isolation_level": "READ COMMITTED", "connect_args": {"prepare_threshold": None}}
        super().__init__(create_engine(url, **options, **_POOL))
        self._is_silent, self._prober = False, threading.Lock()
        event.listen(self._engine, "checkout", _ping)

    @contextmanager
    def _ready(self) -> Iterator[None]:
        """Fail at once if the server is silent and another thread is already waiting for it.

        The other threads are needed for counts.
        """
        from psycopg.errors import ConnectionTimeout, ReadOnlySqlTransaction

        if (is_probe := self._is_silent) and not self._prober.acquire(blocking=False):
            raise self._unavailable("it does not answer")
        try:
            with super()._ready():
                try:
                    yield
                    self._is_silent = False
                except DBAPIError as error:
                    self._is_silent = isinstance(error.orig, ConnectionTimeout)
                    if isinstance(error.orig, ReadOnlySqlTransaction):  # another host may be the primary now
                        self.close()
                    raise
        finally:
            if is_probe:
                self._prober.release()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with super().reading() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            yield connection

    @contextmanager
    def _transaction(self, subject: str, durable: bool) -> Iterator[Transaction]:
        arrived = time.monotonic()
        lock = {"subject": subject, "patience": "0" if subject == SCHEMA else f"{LOCK_SECONDS}s"}
        with self._engine.begin() as connection, self._unless_locked_since(arrived):
            now = connection.execute(self._TAKE_LOCK, lock).scalar_one()
            with self._unless_locked_since(arrived):
                yield Transaction(connection, now)

    def now(self, connection: Connection) -> datetime:
        found: datetime = connection.exec_driver_sql(f"SELECT {self._NOW}").scalar_one()
        return found

    def _parsed(self, address: str) -> URL:
        """Parse and check the database's URL. The error never quotes it, since it holds a password."""
        try:
            url = _with_hosts(address.strip())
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


def _with_hosts(address: str) -> URL:
    """Parse a URL that may list hosts as libpq does, which SQLAlchemy takes only as parameters."""
    if not (found := _SEVERAL_HOSTS.fullmatch(address)):
        return make_url(address)
    listed = [urlsplit(f"//{host}") for host in found["hosts"].split(",")]
    query = {
        "host": ",".join(own.hostname or "" for own in listed),
        "port": ",".join(str(own.port or 5432) for own in listed),
        "target_session_attrs": "read-write",
    }
    url = make_url(found["before"] + found["after"])
    return url.set(query=query | dict(url.query))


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
