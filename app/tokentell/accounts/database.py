"""The database: created and migrated when it is first used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

from tokentell.errors import DatabaseUnavailable


class Database:
    """SQLite takes one writer at a time, so a process has one connection, and its threads take turns."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "tokentell.db"
        self._engine: Engine | None = None
        self._turn = threading.Lock()

    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[Connection]:
        """One that is not `durable` outlives its process, but not always a power cut."""
        try:
            with self._turn:
                self._engine = self._engine or self._open()
                with self._engine.begin() as connection:
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    yield connection
        except DBAPIError as error:
            raise self._unavailable(error.orig) from error
        except OSError as error:
            raise self._unavailable(error) from error
        except alembic.util.CommandError as error:
            raise self._unavailable(f"a later version of tokentell wrote it ({error})") from error

    def close(self) -> None:
        """No connection may cross a fork. The next transaction opens a new one."""
        if self._engine:
            self._engine.dispose()

    def _open(self) -> Engine:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        options = {"check_same_thread": False, "timeout": 30}
        engine = create_engine(
            URL.create("sqlite", database=str(self.path)), poolclass=StaticPool, connect_args=options
        )
        with FileLock(self.path.with_suffix(".lock")):
            if not self.exists():
                self.path.touch(mode=0o600)
            try:
                _migrate(engine)
            finally:
                engine.dispose()
        return engine

    def _unavailable(self, cause: object) -> DatabaseUnavailable:
        return DatabaseUnavailable(f"cannot use the database {self.path} (TOKENTELL_DATA_DIR): {cause}")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def _migrate(engine: Engine) -> None:
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for the writer
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver opens no transaction for DDL
        config = alembic.config.Config(attributes={"connection": connection})
        config.set_main_option("script_location", "tokentell.accounts:migrations")
        alembic.command.upgrade(config, "head")
