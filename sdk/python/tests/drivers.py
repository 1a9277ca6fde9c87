"""Each library's way to begin a transaction, behind one shape, so that a test is written once for all."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import asyncpg
import django
import django.db
import psycopg
import psycopg.rows
import psycopg2
import psycopg2.extras
import psycopg2.pool
import psycopg_pool
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm
from django.conf import settings

from unless._transport import complete

without_a_loop = complete


async def done(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


@asynccontextmanager
async def entered(manager: Any) -> AsyncIterator[Any]:
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


@dataclass
class Driver:
    """`begin` gives what a user would pass as `tx`, and `outside` the same in no transaction."""

    pool: Any
    begin: Callable[[], AbstractAsyncContextManager[Any]]
    outside: Callable[[], AbstractAsyncContextManager[Any]]
    execute: Callable[[Any, str], Any]
    # Other objects that stand for the same transaction as `tx`.
    aliases: Callable[[Any], list[Any]] = field(default=lambda _: [])


async def _psycopg(url: str, stack: AsyncExitStack, pool_class: Any, **options: object) -> Driver:
    pool = pool_class(url, min_size=1, max_size=8, open=False, kwargs={"autocommit": True, **options})
    await stack.enter_async_context(entered(pool))
    transactions = {}

    @asynccontextmanager
    async def begin() -> AsyncIterator[Any]:
        async with entered(pool.connection()) as connection, entered(connection.transaction()) as transaction:
            transactions[connection] = transaction
            yield connection

    return Driver(
        pool,
        begin,
        lambda: entered(pool.connection()),
        lambda tx, statement: tx.execute(statement),
        lambda tx: [tx.cursor(), transactions[tx]],
    )


def _on_a_cursor(connection: Any, statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)


async def _psycopg2(url: str, stack: AsyncExitStack) -> Driver:
    pool = psycopg2.pool.ThreadedConnectionPool(0, 8, url, cursor_factory=psycopg2.extras.RealDictCursor)
    stack.callback(pool.closeall)

    def connect(autocommit: bool) -> Any:
        connection = psycopg2.connect(url)
        connection.autocommit = autocommit
        stack.callback(connection.close)
        return connection

    return Driver(
        pool, lambda: entered(connect(False)), lambda: entered(connect(True)), _on_a_cursor, lambda tx: [tx.cursor()]
    )


async def _asyncpg(url: str, stack: AsyncExitStack) -> Driver:
    pool = await stack.enter_async_context(asyncpg.create_pool(url, min_size=1, max_size=8))

    @asynccontextmanager
    async def begin() -> AsyncIterator[Any]:
        async with pool.acquire() as connection, connection.transaction():
            yield connection

    return Driver(pool, begin, pool.acquire, lambda tx, statement: tx.execute(statement))


async def _sqlalchemy(url: str, stack: AsyncExitStack, library: str, is_async: bool, orm: bool) -> Driver:
    create: Any = sqlalchemy.ext.asyncio.create_async_engine if is_async else sqlalchemy.create_engine
    maker: Any = sqlalchemy.ext.asyncio.async_sessionmaker if is_async else sqlalchemy.orm.sessionmaker
    engine = create(url.replace("postgresql:", f"postgresql+{library}:"))
    stack.push_async_callback(lambda: done(engine.dispose()))
    autocommit = engine.execution_options(isolation_level="AUTOCOMMIT")
    source, outside = (maker(engine), maker(autocommit)) if orm else (engine, autocommit)

    def aliases(tx: Any) -> list[Any]:
        if not orm:
            return [tx.get_transaction()]
        scoped: Any = sqlalchemy.ext.asyncio.async_scoped_session if is_async else sqlalchemy.orm.scoped_session
        return [tx.get_transaction(), scoped(lambda: tx, lambda: 0)]

    return Driver(
        source,
        lambda: entered(source.begin()),
        lambda: entered(outside.begin()),
        lambda tx, statement: tx.execute(sqlalchemy.text(statement)),
        aliases,
    )


async def _django(url: str, stack: AsyncExitStack) -> Driver:
    if not settings.configured:
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql"}})
        django.setup()
    parts = psycopg.conninfo.conninfo_to_dict(url)
    django.db.connections.settings["default"].update(NAME=parts["dbname"], HOST=parts["host"], USER=parts["user"])
    stack.callback(django.db.connections.close_all)

    @asynccontextmanager
    async def begin() -> AsyncIterator[Any]:
        with django.db.transaction.atomic():
            yield django.db.connection

    @asynccontextmanager
    async def outside() -> AsyncIterator[Any]:
        yield django.db.connection

    return Driver("default", begin, outside, _on_a_cursor, lambda tx: ["default", tx.cursor()])


_Open = Callable[[str, AsyncExitStack], Awaitable[Driver]]

BLOCKING: dict[str, _Open] = {
    "psycopg": lambda url, stack: _psycopg(url, stack, psycopg_pool.ConnectionPool, row_factory=psycopg.rows.dict_row),
    "psycopg2": _psycopg2,
    "sqlalchemy-connection": lambda url, stack: _sqlalchemy(url, stack, "psycopg2", False, False),
    "sqlalchemy-session": lambda url, stack: _sqlalchemy(url, stack, "psycopg", False, True),
    "django": _django,
}
ASYNC: dict[str, _Open] = {
    "psycopg-async": lambda url, stack: _psycopg(
        url, stack, psycopg_pool.AsyncConnectionPool, cursor_factory=psycopg.AsyncRawCursor
    ),
    "asyncpg": _asyncpg,
    "sqlalchemy-async-connection": lambda url, stack: _sqlalchemy(url, stack, "psycopg", True, False),
    "sqlalchemy-async-session": lambda url, stack: _sqlalchemy(url, stack, "asyncpg", True, True),
}


def run(name: str, url: str, test: Callable[[Driver], Awaitable[None]]) -> None:
    """Run a test, which for a blocking library never suspends and has no event loop."""

    async def with_driver() -> None:
        async with AsyncExitStack() as stack:
            await test(await (BLOCKING | ASYNC)[name](url, stack))

    if name in ASYNC:
        asyncio.run(with_driver())
    else:
        without_a_loop(with_driver())
