"""The database: created and migrated when it is first used."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from tokentell.errors import DatabaseUnavailable


class Database:
    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "tokentell.db"

    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise self._unavailable(error.orig) from error
        except OSError as error:
            raise self._unavailable(error) from error
        except alembic.util.CommandError as error:
            raise self._unavailable(f"a later version of tokentell wrote it ({error})") from error

    @cached_property
    def _engine(self) -> Engine:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.exists():
            self.path.touch(mode=0o600)
        # With no pool, no connection crosses a fork.
        engine = create_engine(URL.create("sqlite", database=str(self.path)), poolclass=NullPool)
        with engine.begin() as connection:
            # The driver opens no transaction for DDL. This one also makes other processes wait.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config = alembic.config.Config(attributes={"connection": connection})
            config.set_main_option("script_location", "tokentell.accounts:migrations")
            alembic.command.upgrade(config, "head")
        return engine

    def _unavailable(self, cause: object) -> DatabaseUnavailable:
        return DatabaseUnavailable(f"cannot use the database {self.path} (TOKENTELL_DATA_DIR): {cause}")
