"""Workers that run in the background of a test."""

import asyncio
import threading
from concurrent.futures import Future, wait
from typing import Any

from ._worker import AsyncWorker, Worker

_STOP_TIMEOUT = 30


class BackgroundWorker:
    """An async worker runs on the caller's event loop if there is one, so that its handler can use the test's pools."""

    def __init__(self, worker: Worker[Any] | AsyncWorker[Any]) -> None:
        self.kind = worker._kind
        self._worker = worker
        self._ended: Future[None] = Future()
        self._task: asyncio.Task[None] | None = None
        loop = _running_loop()
        if loop and isinstance(worker, AsyncWorker):
            self._task = loop.create_task(worker.run())
            self._task.add_done_callback(self._note_end)
        else:
            threading.Thread(target=self._run, name=f"unless-test-{self.kind}", daemon=True).start()

    def _run(self) -> None:
        try:
            if isinstance(self._worker, AsyncWorker):
                asyncio.run(self._worker.run())
            else:
                self._worker.run()
        except BaseException as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    def is_running(self) -> bool:
        """Raise the error that has ended the worker, if one has."""
        if self._ended.done():
            self._ended.result()
        return not self._ended.done() and not self._worker._supervisor._stopping.done()

    def shares_this_thread(self) -> bool:
        return self._task is not None and self._task.get_loop() is _running_loop()

    def stop(self) -> None:
        """A handler that is still running belongs to a test that is over, so it gets no time to finish."""
        self._worker.stop()
        self._worker._supervisor.hurry()

    def join(self) -> None:
        # The test's event loop may not be running, so only the worker's own threads are waited for.
        if self._task is None:
            wait([self._ended], _STOP_TIMEOUT)
        elif self._worker._has_run:
            wait([self._worker._supervisor.ended], _STOP_TIMEOUT)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
