"""Tells the log and the user's hook of a worker's troubles."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from ._api import log
from ._job import Job

ErrorHook: TypeAlias = Callable[[BaseException, Job[Any] | None], object]

_MAX_WAITING = 1000
_LAST_CALLS = 2  # Seconds that the hook has, at a shutdown, to catch up.


class Troubles:
    """The hook has its own thread, so that a slow one holds up no heartbeat."""

    def __init__(self, hook: ErrorHook | None) -> None:
        self._hook = hook
        self._waiting: queue.Queue[tuple[BaseException, Job[Any] | None] | None] = queue.Queue(_MAX_WAITING)
        self._thread = threading.Thread(target=self._call_hook, name="unless-on-error", daemon=True)

    def start(self) -> None:
        if self._hook:
            self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            with suppress(queue.Full):
                self._waiting.put_nowait(None)
            self._thread.join(_LAST_CALLS)

    def failure(self, what: str, error: BaseException, job: Job[Any] | None) -> None:
        """Report an error of the user's code, with its traceback and causes."""
        log.error("%s", what, exc_info=error)
        self._pass_on(error, job)

    def warn(self, what: str, error: Exception, job: Job[Any] | None = None) -> None:
        """Report a request that failed. Its error has the cause in its text, and an outage brings many of them."""
        log.warning("%s: %s", what, error, exc_info=error if log.isEnabledFor(logging.DEBUG) else None)
        self._pass_on(error, job)

    def report(self, error: Exception, job: Job[Any] | None = None, level: int = logging.ERROR) -> None:
        """Report what the worker itself has found, with the stacks that are in the error's notes."""
        log.log(level, "%s", "\n".join([str(error), *getattr(error, "__notes__", [])]))
        self._pass_on(error, job)

    def _pass_on(self, error: BaseException, job: Job[Any] | None) -> None:
        if not self._hook:
            return
        try:
            self._waiting.put_nowait((error, job))
        except queue.Full:
            log.warning("on_error is %d errors behind, and is not told of this one", _MAX_WAITING)

    def _call_hook(self) -> None:
        while self._hook and (trouble := self._waiting.get()):
            try:
                self._hook(*trouble)
            except BaseException:
                log.exception("on_error failed")
