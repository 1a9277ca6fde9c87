"""One claimed job, as the worker's thread and the handler's both see it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from . import wire
from ._job import Job

StopReason: TypeAlias = Literal["stop", "lost", "lease", "blocked", "shutdown"]

Result: TypeAlias = dict[str, object]
"""The body of a finish, without its token."""

STOP_CAUSES: dict[StopReason, str] = {
    "stop": "a forced cancel or the kind's timeout",
    "lost": "the loss of its lease",
    "lease": "a lease that was not renewed",
    "blocked": "a blocked event loop",
    "shutdown": "a shutdown",
}


@dataclass(eq=False)
class Attempt:
    """`result` settles the race between a start and a stop: only one of them finds it pending."""

    claimed: wire.Job
    result: Future[Result] = field(default_factory=Future)
    job: Job[Any] | None = None
    reason: StopReason | None = None
    # The first is for the handler, and the second for the worker's own event loop.
    stop: threading.Event = field(default_factory=threading.Event)
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    interrupt: Callable[[], object] = lambda: None
    stack: Callable[[], str] = str

    @property
    def name(self) -> str:
        return self.claimed.action.business_key

    def begin(self) -> bool:
        """Report whether the handler may start, which it may not once the job has been stopped."""
        return self.result.set_running_or_notify_cancel()

    def abort(self, reason: StopReason) -> None:
        """Tell the handler to stop. Only the worker's thread calls it."""
        # A heartbeat that is under way when a job is reported answers that the job is lost.
        if self.reason or self.result.done():
            return
        self.reason = reason
        self.stop.set()
        self.stopped.set()
        if not self.result.cancel():
            self.interrupt()
