"""Stops all of a process's workers on SIGTERM or Ctrl-C, while one of them runs on the main thread."""

import asyncio
import os
import signal
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

_RETURN_WITHIN = 5


class Stoppable(Protocol):
    ended: Future[None]

    def stop(self) -> None: ...
    def hurry(self) -> None: ...


@dataclass
class _Watch:
    """It lasts from the first `run` on the main thread to the end of the last."""

    earlier: dict[int, Any] = field(default_factory=dict)
    received: set[int] = field(default_factory=set)
    runs: int = 0
    over: threading.Event = field(default_factory=threading.Event)


# There is no lock, because a signal's handler could interrupt its holder. Only the main thread changes the watch.
_workers: set[Stoppable] = set()
_watch: _Watch | None = None


@contextmanager
def stopping(worker: Stoppable) -> Iterator[None]:
    """Have a signal stop the worker. A Ctrl-C takes its usual effect afterwards."""
    _workers.add(worker)
    watch = _join_watch() if _on_main_thread() else None
    try:
        if (current := _watch) and current.received:
            worker.stop()
        yield
    finally:
        _workers.discard(worker)
        if watch:
            _leave_watch(watch)
    if watch and watch.runs == 0 and signal.SIGINT in watch.received:
        signal.raise_signal(signal.SIGINT)


def still_stopping() -> list[Future[None]]:
    """Return the ends that the main thread must wait for, since the process may exit once its `run` returns."""
    if _on_main_thread() and _watch and _watch.received:
        return [worker.ended for worker in _workers.copy()]
    return []


def repeat_if_unheeded() -> None:
    """After a worker's end, let a SIGTERM take its usual effect if a blocked event loop keeps `run` from returning."""
    watch = _watch
    if watch and signal.SIGTERM in watch.received and not watch.over.wait(_RETURN_WITHIN):
        os.kill(os.getpid(), signal.SIGTERM)


def came_from_a_signal(error: BaseException) -> bool:
    """Report whether the program's own signal handler raised the error, in whichever code it interrupted."""
    codes = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _join_watch() -> _Watch:
    global _watch
    if _watch is None:
        _watch = _Watch()
        for number in (signal.SIGTERM, signal.SIGINT):
            handler = signal.getsignal(number)
            if handler in (signal.SIG_DFL, signal.default_int_handler) or _main_task_of(handler):
                _watch.earlier[number] = handler
                signal.signal(number, _on_signal)
    _watch.runs += 1
    return _watch


def _leave_watch(watch: _Watch) -> None:
    global _watch
    watch.runs -= 1
    if watch.runs == 0:
        _restore(watch)
        _watch = None
        watch.over.set()


def _main_task_of(handler: Any) -> asyncio.Task[Any] | None:
    """Return the task that a handler cancels, if it is the one that `asyncio.run` installs for Ctrl-C."""
    runner = getattr(getattr(handler, "func", None), "__self__", None)
    return handler.keywords.get("main_task") if isinstance(runner, asyncio.Runner) else None


def _restore(watch: _Watch) -> None:
    for number, handler in watch.earlier.items():
        if signal.getsignal(number) is not _on_signal:
            continue  # The program has installed its own since.
        task = _main_task_of(handler)
        signal.signal(number, signal.default_int_handler if task and task.done() else handler)


def _on_signal(number: int, _: object) -> None:
    watch = _watch
    workers = _workers.copy()
    if watch is None:
        # The program saved this handler while a worker ran, and has put it back since.
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        signal.raise_signal(number)
    elif number not in watch.received:
        watch.received.add(number)
        for worker in workers:
            worker.stop()
    elif all(worker.ended.done() for worker in workers):
        _restore(watch)
        signal.raise_signal(number)
    elif number == signal.SIGINT:
        # A second SIGTERM means nothing, since one sent to a group often comes again through a parent.
        _restore(watch)
        for worker in workers:
            worker.hurry()


def _forget_in_child() -> None:
    """A handler's child process has no workers, and must end on SIGTERM as `multiprocessing` expects."""
    global _watch
    if _watch:
        _restore(_watch)
    _watch = None
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
