"""Django's connections, and the transactions that its TestCase puts around a test."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

CONNECTIONS = ("django.db.backends.base.base.BaseDatabaseWrapper", "django.utils.connection.ConnectionProxy")

# The atomic blocks of a TestCase in which the outbox or the inbox was used.
_used_in_tests: WeakSet[Any] = WeakSet()


def connection(what: str, alias: str) -> Any:
    """Return this thread's connection for an alias."""
    db = sys.modules.get("django.db")
    # The text is not shown, because it may be a URL with a password.
    if db is None or alias not in db.connections:
        raise ValueError(f"{what} is a str, but not the alias of one of Django's databases")
    return db.connections[alias]


def _test_blocks(connection: Any) -> list[Any]:
    return [block for block in connection.atomic_blocks if getattr(block, "_from_testcase", False)]


def in_transaction(connection: Any) -> bool:
    """A TestCase's own blocks do not count, or code that passes its tests would be refused in production."""
    if connection.in_atomic_block:
        return len(connection.atomic_blocks) > len(_test_blocks(connection))
    return not connection.get_autocommit()


def note_use(connection: Any) -> None:
    _used_in_tests.update(_test_blocks(connection)[-1:])


def refuse_rows_of_test_case() -> None:
    """Raise an error if the running test has written rows that no relay will ever see."""
    if not _used_in_tests:
        return
    for connection in sys.modules["django.db"].connections.all(initialized_only=True):
        if any(block in _used_in_tests for block in connection.atomic_blocks):
            raise RuntimeError(
                "Django's TestCase never commits, so the server cannot see what this test has scheduled or cancelled: "
                "use TransactionTestCase, or django_db(transaction=True) with pytest-django"
            )


@contextmanager
def atomic(alias: str) -> Iterator[Any]:
    with sys.modules["django.db.transaction"].atomic(using=alias):
        yield connection("database", alias)


@contextmanager
def as_a_request(alias: str) -> Iterator[None]:
    """Let go of the thread's connection as Django does around a request, which it does not know a job to be."""

    def release() -> None:
        current = connection("database", alias)
        if not current.in_atomic_block:
            current.close_if_unusable_or_obsolete()

    release()
    try:
        yield
    finally:
        release()
