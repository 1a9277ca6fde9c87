"""The inbox, which records a key in the same transaction as the effect that it names."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext
from typing import Any, TypeVar

from . import _django, _pools
from ._drivers import Query, Transaction, open_query
from ._job import Job
from ._row_checks import check_text
from ._row_clock import RowClock, unix_microseconds
from ._transport import complete

T = TypeVar("T")

_MAX_KEY_BYTES = 2048

_RECORD = """
    INSERT INTO unless_inbox (namespace, business_key, done_at) VALUES (:namespace, :key, :done_at)
    ON CONFLICT DO NOTHING RETURNING 1"""

_FIND = "SELECT 1 FROM unless_inbox WHERE namespace = :namespace AND business_key = :key"


class AsyncInbox:
    """Makes SQL take effect once for each key, in any number of processes."""

    def __init__(self, namespace: str, clock: RowClock, database: object, blocking: bool) -> None:
        self._namespace = namespace
        self._clock = clock
        self._blocking = blocking
        self._database = database
        self._transactions = None if database is None else _pools.transactions_of(database, blocking)

    async def record(self, tx: Transaction, key: str) -> bool:
        """Record the key in your own transaction, and report whether it is new. Do the work only if it is."""
        check_text("key", key, _MAX_KEY_BYTES)
        return await self._record(await open_query(tx, self._blocking), key)

    async def once(self, key: str, effect: Callable[[Any], Awaitable[object]]) -> bool:
        """Run `effect(tx)` and record the key in one transaction, unless the key is recorded already.

        It reports whether this call took effect. A call that overlaps another with the same key waits for its end.
        If `effect` raises an error, all is rolled back and the key stays free. It must not commit or roll back.
        """
        check_text("key", key, _MAX_KEY_BYTES)
        async with self._begin()() as tx:
            query = await open_query(tx, self._blocking)
            if not await self._record(query, key):
                return False
            await effect(tx)
            # After an SQL error that the effect has caught, a commit would roll back in silence. This fails instead.
            if not await query(_FIND, {"namespace": self._namespace, "key": key.encode()}):
                raise RuntimeError("the effect rolled back the inbox's transaction: raise an error instead")
        return True

    def handler(
        self, effect: Callable[[Any, Job[T]], Awaitable[object]]
    ) -> Callable[[Job[T]], Coroutine[Any, Any, None]]:
        """Make a worker's handler that runs `effect(tx, job)` once for each business key."""
        self._begin()

        async def handle(job: Job[T]) -> None:
            await self.once(job.business_key, lambda tx: effect(tx, job))

        return handle

    def _begin(self) -> _pools.Begin:
        if self._transactions is None:
            raise TypeError("this inbox cannot begin a transaction: give your pool or engine to inbox()")
        return self._transactions

    async def _record(self, query: Query, key: str) -> bool:
        done_at = unix_microseconds(await self._clock.stamp(query))
        return bool(await query(_RECORD, {"namespace": self._namespace, "key": key.encode(), "done_at": done_at}))


class Inbox:
    """Makes SQL take effect once for each key. It has the methods of `AsyncInbox`, but they block."""

    def __init__(self, inbox: AsyncInbox) -> None:
        self._inbox = inbox

    def record(self, tx: Transaction, key: str) -> bool:
        """Record the key in your own transaction, and report whether it is new. Do the work only if it is."""
        return complete(self._inbox.record(tx, key))

    def once(self, key: str, effect: Callable[[Any], object]) -> bool:
        """Run `effect(tx)` and record the key in one transaction, and report whether the key was new."""

        async def run(tx: Any) -> None:
            result = effect(tx)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("the effect is async, so it would never run: use AsyncUnless")

        return complete(self._inbox.once(key, run))

    def handler(self, effect: Callable[[Any, Job[T]], object]) -> Callable[[Job[T]], None]:
        """Make a worker's handler that runs `effect(tx, job)` once for each business key."""
        self._inbox._begin()
        alias = _pools.django_alias(self._inbox._database)

        def handle(job: Job[T]) -> None:
            with nullcontext() if alias is None else _django.as_a_request(alias):
                self.once(job.business_key, lambda tx: effect(tx, job))

        return handle
