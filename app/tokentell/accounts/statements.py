"""Running the statements that every generation takes.

On SQLite, SQLAlchemy's own work for one is three times the database's, and together they would be a tenth of
a generation. So there each is compiled once, and then handed straight to the driver.
"""

import sqlite3
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection, Executable
from sqlalchemy.dialects import sqlite

Parameters = dict[str, Any]

_DIALECT = sqlite.dialect(paramstyle="named")


class _Compiled(NamedTuple):
    sql: str
    constants: Parameters
    lists: dict[str, list[str]]  # the names of each list's items
    writers: dict[str, Callable[[Any], Any]]  # of parameters that the driver does not take as they are
    readers: list[Callable[[Any], Any] | None]  # of each column


def run(connection: Connection, statement: Executable, *each: Parameters) -> Sequence[Sequence[Any]]:
    """Execute a statement that is a module's constant, and give its rows. A write may have several sets."""
    if connection.dialect.name == "sqlite":
        driver = cast(sqlite3.Connection, connection.connection.driver_connection)
        return [row for parameters in each for row in _on_driver(driver, statement, parameters)]
    result = connection.execute(statement, list(each))
    return result.all() if result.returns_rows else []


def _on_driver(driver: sqlite3.Connection, statement: Executable, parameters: Parameters) -> list[list[Any]]:
    shape = tuple([(name, len(value) if type(value) is list else None) for name, value in parameters.items()])
    sql, constants, lists, writers, readers = _compiled(statement, shape)
    values = constants | parameters
    for name, write in writers.items():
        values[name] = write(values[name])
    for name, items in lists.items():
        values.update(zip(items, values[name], strict=True))
    rows = driver.execute(sql, values).fetchall()
    return [[read(own) if read else own for read, own in zip(readers, row, strict=True)] for row in rows]


@lru_cache(maxsize=256)
def _compiled(statement: Any, shape: tuple[tuple[str, int | None], ...]) -> _Compiled:
    compiled = statement.compile(dialect=_DIALECT, column_keys=[name for name, _ in shape])
    state = compiled.construct_expanded_state({name: size and [None] * size for name, size in shape})
    types = {
        name: bind.type.dialect_impl(_DIALECT)
        for bind, name in compiled.bind_names.items()
        if not bind.expanding
    }
    return _Compiled(
        state.statement,
        dict(state.parameters),
        dict(state.parameter_expansion),
        {name: write for name, own in types.items() if (write := own.bind_processor(_DIALECT))},
        [
            own.type.dialect_impl(_DIALECT).result_processor(_DIALECT, None)
            for own in getattr(statement, "exported_columns", ())
        ],
    )
