"""Begins and ends a transaction on a connection of the caller's pool."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any, TypeAlias

from . import _django
from ._drivers import check_flavor, is_a, type_name

Begin: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]
"""Gives a connection or a session in a transaction, which is committed unless there is an error."""


def django_alias(database: Any) -> str | None:
    if isinstance(database, str):
        return database
    return str(database.alias) if is_a(database, *_django.CONNECTIONS) else None


def transactions_of(database: Any, blocking: bool) -> Begin:
    if (alias := django_alias(database)) is not None:
        check_flavor("database", _django.connection("database", alias), True, blocking)
        return lambda: _entered(_django.atomic(alias))
    for classes, is_blocking, begin in _POOLS:
        if is_a(database, *classes):
            check_flavor("database", database, is_blocking, blocking)
            return lambda: _entered(begin(database)) if is_blocking else begin(database)
    # Jobs that ran at the same time on one connection would commit and roll back each other's work.
    raise TypeError(
        f"database is a {type_name(database)}: give a pool, an engine, a sessionmaker or Django's alias. "
        "With a single connection, use inbox().record(tx, key)"
    )


@asynccontextmanager
async def _entered(transaction: AbstractContextManager[Any]) -> AsyncIterator[Any]:
    with transaction as tx:
        yield tx


@contextmanager
def _psycopg(pool: Any) -> Iterator[Any]:
    with pool.connection() as connection, connection.transaction():
        yield connection


@asynccontextmanager
async def _psycopg_async(pool: Any) -> AsyncIterator[Any]:
    async with pool.connection() as connection, connection.transaction():
        yield connection


@contextmanager
def _psycopg2(pool: Any) -> Iterator[Any]:
    connection = pool.getconn()
    try:
        with connection:
            yield connection
    finally:
        pool.putconn(connection)


@asynccontextmanager
async def _asyncpg(pool: Any) -> AsyncIterator[Any]:
    async with pool.acquire() as connection, connection.transaction():
        yield connection


def _sqlalchemy(source: Any) -> Any:
    return source.begin()


# Each has its classes, whether they block, and the way to begin.
_POOLS: list[tuple[tuple[str, ...], bool, Callable[[Any], Any]]] = [
    (("psycopg_pool.ConnectionPool",), True, _psycopg),
    (("psycopg_pool.AsyncConnectionPool",), False, _psycopg_async),
    (("psycopg2.pool.ThreadedConnectionPool",), True, _psycopg2),
    (("asyncpg.Pool",), False, _asyncpg),
    (("sqlalchemy.Engine", "sqlalchemy.orm.sessionmaker"), True, _sqlalchemy),
    (("sqlalchemy.ext.asyncio.AsyncEngine", "sqlalchemy.ext.asyncio.async_sessionmaker"), False, _sqlalchemy),
]
