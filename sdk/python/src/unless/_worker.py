"""Pull workers, as their users hold them."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from . import _signals
from ._job import Job
from ._readers import Reader
from ._runners import LoopRunner, ThreadRunner
from ._supervisor import Limits, Supervisor
from ._transport import Settings
from ._troubles import ErrorHook, Troubles

T = TypeVar("T")


class _Worker(Generic[T]):
    def __init__(
        self,
        settings: Settings,
        kind: str,
        read: Reader[T],
        handler: Callable[[Job[T]], Any],
        limits: Limits,
        on_error: ErrorHook | None,
    ) -> None:
        if inspect.iscoroutinefunction(on_error):
            raise TypeError("on_error is called in a thread of its own, so it must not be async")
        self._kind = kind
        self._read = read
        self._handler = handler
        self._troubles = Troubles(on_error)
        self._supervisor = Supervisor(settings, kind, limits, self._troubles)
        self._has_run = False

    def stop(self) -> None:
        """Begin a graceful shutdown, from any thread or a signal handler.

        Handlers have `shutdown_timeout` seconds to finish. Then they are stopped, and their actions run elsewhere.
        """
        self._supervisor.stop()

    def _use_up(self) -> None:
        if self._has_run:
            raise RuntimeError("a worker runs once: make a new one")
        self._has_run = True


class AsyncWorker(_Worker[T]):
    """Runs each job in a task, which is cancelled if the job must stop."""

    async def run(self) -> None:
        """Handle jobs until `stop`, SIGTERM, Ctrl-C or cancellation, and shut down gracefully.

        A refused claim raises `APIError`, and too many stuck handlers raise `WorkerError`.
        """
        self._use_up()
        supervisor = self._supervisor
        runner = LoopRunner(self._read, self._handler, self._troubles)
        with _signals.stopping(supervisor):
            supervisor.start(runner)
            try:
                await _await_all([supervisor.ended])
                await _await_all(_signals.still_stopping())
            except asyncio.CancelledError:
                supervisor.stop()
                await _await_all([supervisor.ended])
                raise
            finally:
                supervisor.hurry()
                runner.closed = True
            if supervisor.failure:
                raise supervisor.failure


class Worker(_Worker[T]):
    """Runs each job in a thread, and sets `job.stop` if it must stop."""

    def run(self) -> None:
        """Handle jobs until `stop`, SIGTERM or Ctrl-C, and shut down gracefully.

        A refused claim raises `APIError`, and too many stuck handlers raise `WorkerError`.
        """
        self._use_up()
        supervisor = self._supervisor
        with _signals.stopping(supervisor):
            supervisor.start(ThreadRunner(self._read, self._handler, self._troubles))
            try:
                _wait_for_all([supervisor.ended])
                _wait_for_all(_signals.still_stopping())
            except BaseException:  # The program's own signal handler has raised it.
                supervisor.stop()
                _wait_for_all([supervisor.ended])
                raise
            finally:
                supervisor.hurry()
            if supervisor.failure:
                raise supervisor.failure


async def _await_all(ends: Iterable[concurrent.futures.Future[None]]) -> None:
    for end in ends:
        await asyncio.wrap_future(end)


def _wait_for_all(ends: list[concurrent.futures.Future[None]]) -> None:
    # Python handles a signal only when the main thread wakes, and not every system wakes it for that.
    while concurrent.futures.wait(ends, timeout=0.2).not_done:
        pass
