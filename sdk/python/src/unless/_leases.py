"""Keeps the leases of a worker's jobs, and passes on the server's stops."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from . import wire
from ._api import API, Backoff
from ._attempt import Attempt, StopReason
from ._transport import BlockingTransport, Settings, complete
from ._troubles import Troubles
from .errors import APIError, UnlessError, WorkerError

_LONGEST_WAIT = 1.0  # A new job joins the next heartbeat, so this is how late it can hear of a stop.
_SHORTEST_TIMEOUT = 1.0
_USUAL_LENGTH = 15.0
_MEASURE_EVERY = 10


@dataclass
class _Lease:
    renewed: float  # By the monotonic clock.
    lost: bool = False
    expired: bool = False


class Leases:
    """A lease is over when the server says so, or when heartbeats have failed for the length of a lease.

    That length is the difference of two of the server's times. Neither is compared with this machine's clock,
    since the server's may differ from it, stand still or jump.

    Heartbeats have a thread and a blocking connection to themselves. While handlers compute, a thread queues for the
    interpreter's lock after each system call, and a request on an event loop makes several times as many of those.
    """

    def __init__(self, settings: Settings, kind: str, troubles: Troubles) -> None:
        self._api = API(settings, BlockingTransport(settings))
        self._kind = kind
        self._troubles = troubles
        self._loop = asyncio.get_running_loop()
        self._held: dict[Attempt, _Lease] = {}  # The heartbeats' thread reads only copies of it.
        self._has_work = threading.Event()
        self._closed = threading.Event()
        self._length = _USUAL_LENGTH
        self._measuring = asyncio.Lock()
        self._measure_at = 0.0

    def start(self, on_failure: Callable[[BaseException], None]) -> None:
        def run() -> None:
            try:
                self._keep()
            except BaseException as error:
                on_failure(error)
            finally:
                complete(self._api.transport.close())

        threading.Thread(target=run, name=f"unless-heartbeats-{self._kind}", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._has_work.set()

    def hold(self, attempt: Attempt) -> None:
        self._held[attempt] = _Lease(time.monotonic())
        self._has_work.set()

    def release(self, attempt: Attempt) -> None:
        del self._held[attempt]

    async def measure(self, api: API, claimed: wire.Job) -> None:
        """Learn the length of a lease from a fresh claim, unless that was done lately."""
        async with self._measuring:
            if time.monotonic() < self._measure_at:
                return
            try:
                answer = await api.once("GET", "/v1/time", {}, wire.TimeResult, _LONGEST_WAIT)
            except UnlessError as error:
                self._troubles.warn("cannot read the length of a lease", error)
            else:
                length = (claimed.lease_until - answer.now).total_seconds()
                if length > 0:  # Or else the clock has jumped since the claim.
                    self._length = length
            self._measure_at = time.monotonic() + _MEASURE_EVERY

    def _interval(self) -> float:
        return max(min(_LONGEST_WAIT, self._length / 3), 0.01)

    def _live(self) -> dict[Attempt, _Lease]:
        return {attempt: lease for attempt, lease in self._held.copy().items() if not lease.lost}

    def _keep(self) -> None:
        backoff = Backoff()
        # Quick jobs end within the pause, and need no heartbeat. It also paces the loop while
        # a job is stopping, when the server answers at once.
        while not self._closed.wait(self._interval() / 4):
            self._has_work.clear()
            if not (leases := self._live()):
                if not self._closed.is_set():
                    self._has_work.wait()
                continue
            try:
                self._renew(leases)
                backoff = Backoff()
            except UnlessError as error:
                if self._closed.is_set():
                    return
                self._troubles.warn(f"a heartbeat for {self._kind} failed", error)
                self._measure_at = 0  # The server may come back with another length.
                asked = error.retry_after if isinstance(error, APIError) else 0
                self._expire_during(max(min(backoff.after(error), self._interval()), asked))

    def _renew(self, leases: dict[Attempt, _Lease]) -> None:
        sent = time.monotonic()
        # If the server is silent, the request must end in time for a job to be stopped with its lease.
        renewed = min((lease.renewed for lease in leases.values() if not lease.expired), default=sent)
        left = max(renewed + self._length - sent, _SHORTEST_TIMEOUT)
        wait = min(self._interval(), left / 3)
        timeout = min(wait + 3, left)
        body = {"tokens": [attempt.claimed.token for attempt in leases], "wait": f"{wait:.3f}s"}
        answer = complete(self._api.once("POST", "/v1/heartbeat", body, wire.HeartbeatResult, timeout))
        for (attempt, lease), beat in zip(leases.items(), answer.jobs, strict=True):
            lease.renewed = sent
            lease.lost = beat.status == "lost"
            if beat.status != "running":
                self._abort(attempt, beat.status)

    def _expire_during(self, pause: float) -> None:
        """Wait before the next heartbeat, and meanwhile stop each job whose lease runs out."""
        until = time.monotonic() + pause
        while True:
            now = time.monotonic()
            for attempt, lease in self._live().items():
                if not lease.expired and now >= lease.renewed + self._length:
                    lease.expired = True
                    self._abort(attempt, "lease")
                    error = WorkerError(f"the lease of {attempt.name!r} could not be renewed")
                    self._troubles.report(error, attempt.job, logging.WARNING)
            if now >= until or self._closed.wait(min(until - now, self._interval() / 4)):
                return

    def _abort(self, attempt: Attempt, reason: StopReason) -> None:
        with suppress(RuntimeError):  # The worker has ended while this heartbeat was under way.
            self._loop.call_soon_threadsafe(attempt.abort, reason)
