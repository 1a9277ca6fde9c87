"""A client that was used before a fork, in the parent and in its children."""

import asyncio
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

import pytest
from harness import PATIENCE, TOKEN, Server, connect

from unless import AsyncUnless

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


@contextmanager
def children(*tasks: Callable[[], object]) -> Iterator[None]:
    """Fork a child for each task, and check after the block that all have succeeded."""
    forked: list[BaseProcess] = [multiprocessing.get_context("fork").Process(target=task) for task in tasks]
    for child in forked:
        child.start()
    try:
        yield
        for child in forked:
            child.join(PATIENCE)
            assert child.exitcode == 0
    finally:
        for child in forked:
            child.kill()


def test_each_process_gets_its_own_answers(server: Server) -> None:
    with closing(connect("sync", server.url, retry_for=0)) as client:
        kind = client.kind("forked")

        def use() -> None:
            for n in range(20):
                key = f"{os.getpid()}-{n}"
                action = kind.schedule(key, after="1h").action
                assert action
                assert action.key == key
                assert [result.action and result.action.id for result in kind.cancel(key).actions] == [action.id]

        def use_and_close() -> None:
            use()
            client.close()

        client.health()
        with children(*[use_and_close] * 4):
            use()
        client.health()


def test_each_process_gets_its_own_answers_with_asyncio(server: Server) -> None:
    client = AsyncUnless(server.url, token=TOKEN, retry_for=0)
    kind = client.kind("forked-async")

    async def use() -> None:
        keys = [f"{os.getpid()}-{n}" for n in range(20)]
        results = await asyncio.gather(*(kind.schedule(key, after="1h") for key in keys))
        assert [result.action and result.action.key for result in results] == keys

    async def use_and_close() -> None:
        async with client:
            await use()

    with asyncio.Runner() as parent:
        parent.run(client.health())
        with children(*[lambda: asyncio.run(use_and_close())] * 4):
            parent.run(use())
        parent.run(client.health())
        parent.run(client.aclose())


def test_a_fork_while_another_thread_holds_a_lock(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    locks: list[threading.Lock] = []

    def recorded_lock(make: Callable[[], threading.Lock] = threading.Lock) -> threading.Lock:
        locks.append(make())
        return locks[-1]

    with monkeypatch.context() as patch:
        patch.setattr(threading, "Lock", recorded_lock)
        client = connect("sync", server.url)
    kind = client.kind("forked-locked")
    kind.schedule("k", after="1h")
    events = client.events(kind=kind.name, cursor="start")
    next(events)

    def use() -> None:
        events.close()
        assert kind.cancel("k").outcome == "cancelled"
        client.close()

    # To a child, a lock that nothing will release is the same whichever thread took it.
    assert locks
    for lock in locks:
        lock.acquire()
    with children(use):
        for lock in locks:
            lock.release()
    events.close()
    client.close()


def test_parent_and_child_both_go_on_with_an_event_stream(server: Server) -> None:
    with closing(connect("sync", server.url)) as client:
        kind: Any = client.kind("forked-events")
        kind.schedule("before", after="1h")
        events = client.events(kind=kind.name, cursor="start")
        assert next(events).key == "before"

        def hear() -> None:
            assert next(events).key == "after"

        with children(hear):
            kind.schedule("after", after="1h")
            hear()
        events.close()
