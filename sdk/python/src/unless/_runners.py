"""Runs handlers, in threads or on the user's event loop. No user's code runs on the worker's own thread."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from . import _signals, _stacks, _tasks
from ._attempt import Attempt
from ._job import Job, Permanent
from ._readers import Reader
from ._results import is_a_stop, result_of, text
from ._troubles import Troubles
from ._values import to_wire
from .errors import WorkerError


class Runner:
    def __init__(self, read: Reader[Any], handler: Callable[[Job[Any]], Any], troubles: Troubles) -> None:
        self._read = read
        self._handler = handler
        self._troubles = troubles

    def start(self, attempt: Attempt) -> None:
        """Have the handler called, and the attempt's result set."""
        raise NotImplementedError

    def ping(self) -> Future[None]:
        """Return a future that is done once a handler could start."""
        answer: Future[None] = Future()
        answer.set_result(None)
        return answer

    def stack(self) -> str:
        """Say what keeps a ping from its answer."""
        return ""

    def _job(self, attempt: Attempt) -> Job[Any]:
        claimed = attempt.claimed
        try:
            payload = self._read(claimed.action, claimed.payload)
        except Exception as error:  # The type's own checks may raise anything.
            raise Permanent(f"the payload does not fit the kind's type: {text(error)}") from error
        trace = {"traceparent": claimed.traceparent, "tracestate": claimed.tracestate, "baggage": claimed.baggage}
        attempt.job = Job(claimed.action, payload, to_wire(trace), attempt.stop)
        attempt.job.raise_if_stopped()
        return attempt.job

    def _succeed(self, attempt: Attempt, job: Job[Any]) -> None:
        attempt.result.set_result({"result": "success", "output": job._output.take()})

    def _fail(self, attempt: Attempt, error: BaseException) -> None:
        result = result_of(error, attempt.reason)
        try:
            if result["result"] != "snooze" and not (attempt.reason and is_a_stop(error)):
                self._troubles.failure(f"the handler of {attempt.name!r} failed", error, attempt.job)
        finally:
            attempt.result.set_result(result)


class ThreadRunner(Runner):
    def start(self, attempt: Attempt) -> None:
        # A pool's threads would keep the process alive for a handler that ignores its stop.
        name = f"unless-{attempt.claimed.action.kind}"
        thread = threading.Thread(target=self._call, args=(attempt,), name=name, daemon=True)
        attempt.stack = lambda: _stacks.of_thread(thread.ident)
        try:
            thread.start()
        except RuntimeError as error:  # The system allows no more threads.
            if attempt.begin():
                self._fail(attempt, error)

    def _call(self, attempt: Attempt) -> None:
        if not attempt.begin():
            return
        try:
            job = self._job(attempt)
            if inspect.isawaitable(self._handler(job)):
                raise TypeError("the handler is async, so its worker must come from AsyncUnless")
        except BaseException as error:
            self._fail(attempt, error)
        else:
            self._succeed(attempt, job)


class LoopRunner(Runner):
    """It is made in the task of `run`, whose loop and context the handlers get."""

    def __init__(self, read: Reader[Any], handler: Callable[[Job[Any]], Any], troubles: Troubles) -> None:
        super().__init__(read, handler, troubles)
        self.closed = False
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._context = contextvars.copy_context()
        self._run = asyncio.current_task()
        self._tasks: set[asyncio.Task[None]] = set()
        _tasks.guard_new_tasks(self._loop)

    def start(self, attempt: Attempt) -> None:
        if not self._soon(lambda: self._spawn(attempt)):
            attempt.result.cancel()

    def ping(self) -> Future[None]:
        answer: Future[None] = Future()
        answer.set_running_or_notify_cancel()
        if not self._soon(lambda: answer.set_result(None)):
            raise WorkerError("the handlers' event loop was closed while the worker ran")
        return answer

    def stack(self) -> str:
        return _stacks.of_thread(self._thread)

    def _soon(self, call: Callable[[], object]) -> bool:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(call, context=self._context)
            return True
        return False

    def _spawn(self, attempt: Attempt) -> None:
        def orphaned() -> bool:
            return self.closed and not attempt.result.done()

        async def call() -> None:
            _tasks.is_orphan.set(orphaned)
            handling = self._call(attempt)
            attempt.stack = lambda: _stacks.of_coroutine(handling, self._thread)
            await _tasks.guarded(handling, orphaned)

        task = self._loop.create_task(call(), name=f"unless-{attempt.name}")
        attempt.interrupt = lambda: self._soon(task.cancel)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # This gives the job back if something has cancelled the task before its start.
        task.add_done_callback(lambda _: attempt.result.cancel())

    async def _call(self, attempt: Attempt) -> None:
        if not attempt.begin():
            return
        try:
            job = self._job(attempt)
            await self._handler(job)
        except BaseException as error:
            if self._ends_the_program(error, attempt):
                attempt.result.set_result({"result": "shutdown"})
                raise
            self._fail(attempt, error)
        else:
            self._succeed(attempt, job)

    def _ends_the_program(self, error: BaseException, attempt: Attempt) -> bool:
        """Tell an error that has only passed through the handler from one of the handler's own."""
        if isinstance(error, asyncio.CancelledError):
            # At its end, `asyncio.run` cancels all tasks together.
            return not attempt.reason and bool(self._run and self._run.cancelling())
        if isinstance(error, GeneratorExit):
            return self.closed
        return not isinstance(error, Exception) and _signals.came_from_a_signal(error)
