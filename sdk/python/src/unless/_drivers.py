"""Runs a statement in the caller's PostgreSQL transaction, whichever library it is from.

No such library is imported: whoever has one of its objects has loaded it already.
"""

import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeAlias

from . import _django


class _HasExecute(Protocol):
    @property
    def execute(self) -> object: ...


class _HasCursor(Protocol):
    @property
    def cursor(self) -> object: ...


class _HasConnection(Protocol):
    @property
    def connection(self) -> object: ...


Transaction: TypeAlias = _HasExecute | _HasCursor | _HasConnection | str
"""A connection, cursor or session of psycopg, asyncpg, SQLAlchemy or Django, or the alias of a Django database."""

Values: TypeAlias = Mapping[str, object]

Query: TypeAlias = Callable[[str, Values], Awaitable[Any]]
"""Runs a statement that has `:name` for each value, and returns the first column of its first row, or None."""

_PLACEHOLDER = re.compile(r"(?<!:):(\w+)")
_IDLE = 0  # libpq's status of a connection that is in no transaction.
_ACTIVE = 1  # And of one that is waiting for an answer.
_UNDEFINED_TABLE = "42P01"

POOLS = (
    "psycopg_pool.ConnectionPool",
    "psycopg_pool.AsyncConnectionPool",
    "psycopg2.pool.AbstractConnectionPool",
    "asyncpg.Pool",
    "sqlalchemy.Engine",
    "sqlalchemy.orm.sessionmaker",
    "sqlalchemy.ext.asyncio.AsyncEngine",
    "sqlalchemy.ext.asyncio.async_sessionmaker",
)


def is_a(value: object, *classes: str) -> bool:
    """Report whether a value is of one of the classes, which are given by their full names."""
    for path in classes:
        module, _, name = path.rpartition(".")
        loaded = getattr(sys.modules.get(module), name, None)
        if loaded and isinstance(value, loaded):
            return True
    return False


def type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")


async def open_query(tx: object, blocking: bool) -> Query:
    """Return the means to run statements in `tx`, or refuse it if they would not be part of a transaction."""
    tx = _unwrap(tx)
    for classes, is_blocking, adapt in _DRIVERS:
        if is_a(tx, *classes):
            check_flavor("tx", tx, is_blocking, blocking)
            return _explaining(await adapt(tx))
    if tx is None:
        raise TypeError("tx is None: give the connection or session that is in the transaction, or leave tx out")
    if is_a(tx, *POOLS):
        raise TypeError(
            f"tx is a {type_name(tx)}, which would write outside your transaction: "
            "give the connection or session that is in it"
        )
    raise TypeError(
        f"tx is a {type_name(tx)}: give a PostgreSQL connection or session of psycopg, asyncpg, SQLAlchemy or Django"
    )


def check_flavor(what: str, value: object, is_blocking: bool, client_is_blocking: bool) -> None:
    if is_blocking and not client_is_blocking:
        raise TypeError(f"{what} is a {type_name(value)}, which would block the event loop: use Unless with it")
    if client_is_blocking and not is_blocking:
        raise TypeError(f"{what} is a {type_name(value)}, which must be awaited: use AsyncUnless with it")


def _unwrap(tx: Any) -> object:
    """Go from a cursor, an alias or what `begin` returned to the connection or the session."""
    if isinstance(tx, str):
        return _django.connection("tx", tx)
    if is_a(tx, "django.db.backends.utils.CursorWrapper"):
        return tx.db
    if is_a(tx, "psycopg.Cursor", "psycopg.AsyncCursor", "psycopg2.extensions.cursor"):
        return tx.connection
    if is_a(tx, "sqlalchemy.orm.scoped_session", "sqlalchemy.ext.asyncio.async_scoped_session"):
        return tx()
    if is_a(tx, "psycopg.Transaction", "psycopg.AsyncTransaction"):
        _check_active(tx.connection.info.transaction_status != _IDLE)
        return tx.connection
    if is_a(tx, "sqlalchemy.Transaction", "sqlalchemy.ext.asyncio.AsyncTransaction"):
        _check_active(tx.is_active)
        return tx.connection
    if is_a(tx, "sqlalchemy.orm.SessionTransaction", "sqlalchemy.ext.asyncio.AsyncSessionTransaction"):
        _check_active(tx.is_active)
        return tx.session
    return tx


def _check_active(active: bool) -> None:
    if not active:
        raise ValueError("tx is a transaction that has ended")


def _in_autocommit(advice: str) -> ValueError:
    return ValueError(f"tx is in no transaction, so the row would be committed by itself: {advice}")


def _check_postgres(database: str) -> None:
    if database != "postgresql":
        raise ValueError(f"tx is of a {database} database, and only PostgreSQL is supported")


def _explaining(query: Query) -> Query:
    async def explained(statement: str, values: Values) -> Any:
        try:
            return await query(statement, values)
        except Exception as error:
            # Django and SQLAlchemy wrap the driver's error.
            codes = [getattr(each, name, None) for each in (error, error.__cause__) for name in ("sqlstate", "pgcode")]
            if _UNDEFINED_TABLE in codes:
                error.add_note("Run unless.POSTGRES_SCHEMA in a migration, or have `unless serve` relay this database.")
            raise

    return explained


def _numbered(statement: str, values: Values) -> tuple[str, list[object]]:
    names = list(values)
    return _PLACEHOLDER.sub(lambda match: f"${names.index(match[1]) + 1}", statement), list(values.values())


def _named(statement: str, values: Values) -> tuple[str, Values]:
    return _PLACEHOLDER.sub(r"%(\1)s", statement), values


def _first(row: Any) -> Any:
    return row[0] if row else None


def _psycopg_cursor(connection: Any) -> Any:
    # The caller's own cursor may have rows that are still to be read, and its rows may be of any class.
    return connection.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)


def _psycopg_arguments(cursor: Any, statement: str, values: Values) -> tuple[str, object]:
    is_raw = is_a(cursor, "psycopg.RawCursor", "psycopg.AsyncRawCursor")
    return _numbered(statement, values) if is_raw else _named(statement, values)


def _check_psycopg(connection: Any) -> None:
    status = connection.info.transaction_status
    # In a pipeline, the status does not say whether a transaction has begun.
    has_begun = getattr(connection, "_num_transactions", 0) > 0 if status == _ACTIVE else status != _IDLE
    if connection.autocommit and not has_begun:
        raise _in_autocommit("call this inside connection.transaction()")


async def _psycopg(connection: Any) -> Query:
    _check_psycopg(connection)

    async def query(statement: str, values: Values) -> Any:
        with _psycopg_cursor(connection) as cursor:
            cursor.execute(*_psycopg_arguments(cursor, statement, values))
            return _first(cursor.fetchone())

    return query


async def _psycopg_async(connection: Any) -> Query:
    _check_psycopg(connection)

    async def query(statement: str, values: Values) -> Any:
        async with _psycopg_cursor(connection) as cursor:
            await cursor.execute(*_psycopg_arguments(cursor, statement, values))
            return _first(await cursor.fetchone())

    return query


def _over_cursors(new_cursor: Callable[[], Any]) -> Query:
    async def query(statement: str, values: Values) -> Any:
        with new_cursor() as cursor:
            cursor.execute(*_named(statement, values))
            return _first(cursor.fetchone())

    return query


async def _psycopg2(connection: Any) -> Query:
    if connection.autocommit and connection.info.transaction_status == _IDLE:
        raise _in_autocommit("turn autocommit off")
    return _over_cursors(lambda: connection.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor))


async def _django_connection(connection: Any) -> Query:
    _check_postgres(connection.vendor)
    if not _django.in_transaction(connection):
        raise _in_autocommit(f"call this inside transaction.atomic(using={connection.alias!r})")
    _django.note_use(connection)
    return _over_cursors(connection.cursor)


async def _asyncpg(connection: Any) -> Query:
    if not connection.is_in_transaction():
        raise _in_autocommit("call this inside connection.transaction()")

    async def query(statement: str, values: Values) -> Any:
        text, arguments = _numbered(statement, values)
        return await connection.fetchval(text, *arguments)

    return query


def _sqlalchemy_connection(tx: Any) -> Any:
    connection = tx.connection() if is_a(tx, "sqlalchemy.orm.Session") else tx
    _check_postgres(connection.dialect.name)
    # At this isolation level, even `begin` begins nothing.
    if getattr(connection.connection.dbapi_connection, "autocommit", False):
        raise _in_autocommit("use an isolation level other than AUTOCOMMIT")
    return connection


def _sqlalchemy_query(connection: Any, statement: str, values: Values) -> Any:
    return connection.scalar(sys.modules["sqlalchemy"].text(statement), values)


async def _sqlalchemy(tx: Any) -> Query:
    connection = _sqlalchemy_connection(tx)

    async def query(statement: str, values: Values) -> Any:
        return _sqlalchemy_query(connection, statement, values)

    return query


async def _sqlalchemy_async(tx: Any) -> Query:
    connection = await tx.run_sync(_sqlalchemy_connection)

    async def query(statement: str, values: Values) -> Any:
        return await tx.run_sync(lambda _: _sqlalchemy_query(connection, statement, values))

    return query


# Each has its classes, whether they block, and its adapter.
_DRIVERS: list[tuple[tuple[str, ...], bool, Callable[[Any], Awaitable[Query]]]] = [
    (("psycopg.Connection",), True, _psycopg),
    (("psycopg.AsyncConnection",), False, _psycopg_async),
    (("psycopg2.extensions.connection",), True, _psycopg2),
    (("asyncpg.Connection",), False, _asyncpg),
    (("sqlalchemy.Connection", "sqlalchemy.orm.Session"), True, _sqlalchemy),
    (("sqlalchemy.ext.asyncio.AsyncConnection", "sqlalchemy.ext.asyncio.AsyncSession"), False, _sqlalchemy_async),
    (_django.CONNECTIONS, True, _django_connection),
]
