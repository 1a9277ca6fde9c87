"""Keeps a handler's tasks from ending their event loop, or from holding it open."""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from . import _signals

is_orphan: ContextVar[Callable[[], bool] | None] = ContextVar("unless_is_orphan", default=None)
"""Set in a handler's task, and so in those that it starts. It says whether the handler has outlasted its worker."""


def guard_new_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Guard the tasks that handlers start. The factory can stay, since it changes no other task."""
    if loop.get_task_factory() is None:
        loop.set_task_factory(_make_task)


def _make_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
    orphaned = is_orphan.get()
    if orphaned is None or not isinstance(coroutine, types.CoroutineType):
        return asyncio.Task(coroutine, loop=loop, **options)
    guard: Any = guarded(coroutine, orphaned)
    guard.__qualname__ = coroutine.__qualname__
    task = asyncio.Task(guard, loop=loop, **options)
    # If the task is cancelled before it starts, Python would warn that the coroutine was never awaited.
    task.add_done_callback(lambda _: _close(coroutine))
    return task


async def guarded(coroutine: Coroutine[Any, Any, Any], orphaned: Callable[[], bool]) -> Any:
    try:
        return await _drive(coroutine, orphaned)
    except (SystemExit, KeyboardInterrupt) as error:
        if _signals.came_from_a_signal(error):
            raise
        # asyncio ends the whole loop when any task raises one of these.
        raise RuntimeError("a task of the handler tried to end the program") from error


@types.coroutine
def _drive(coroutine: Coroutine[Any, Any, Any], orphaned: Callable[[], bool]) -> Generator[Any, Any, Any]:
    """Await the coroutine, but let go of an orphan when it is cancelled.

    `asyncio.run` cancels every task that is left and waits for it, which is for ever if the task ignores that.
    """
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        try:
            awaited = resume(value)
        except StopIteration as done:
            return done.value
        try:
            value = yield awaited
            resume = coroutine.send
        except BaseException as error:
            if orphaned():
                _close(coroutine)
                raise
            value = error
            resume = coroutine.throw


def _close(coroutine: Coroutine[Any, Any, Any]) -> None:
    with suppress(RuntimeError):  # It awaits again, even now.
        coroutine.close()
