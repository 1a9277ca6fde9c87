"""Keeps the leases of a worker's jobs, and passes on the server's stops."""

import asyncio
import logging
import time
from dataclasses import dataclass

from . import wire
from ._api import API, Backoff
from ._attempt import Attempt
from ._troubles import Troubles
from .errors import APIError, UnlessError, WorkerError

_LONGEST_WAIT = 1.0  # A new job joins the next heartbeat, so this is how late it can hear of a stop.
_USUAL_LENGTH = 15.0
_MEASURE_EVERY = 10


@dataclass
class _Lease:
    renewed: float  # By the monotonic clock.
    expiry: asyncio.TimerHandle | None = None


class Leases:
    """A lease is over when the server says so, or when heartbeats have failed for the length of a lease.

    That length is the difference of two of the server's times. Neither is compared with this machine's clock,
    since the server's may differ from it, stand still or jump.
    """

    def __init__(self, api: API, kind: str, troubles: Troubles) -> None:
        self._api = api
        self._kind = kind
        self._troubles = troubles
        self._held: dict[Attempt, _Lease] = {}
        self._has_work = asyncio.Event()
        self._length = _USUAL_LENGTH
        self._measuring = asyncio.Lock()
        self._measure_at = 0.0

    async def hold(self, attempt: Attempt) -> None:
        self._held[attempt] = _Lease(time.monotonic())
        self._has_work.set()
        async with self._measuring:
            if time.monotonic() >= self._measure_at:
                await self._measure(attempt.claimed)
                self._measure_at = time.monotonic() + _MEASURE_EVERY

    def release(self, attempt: Attempt) -> None:
        lease = self._held.pop(attempt, None)
        if lease and lease.expiry:
            lease.expiry.cancel()

    async def _measure(self, claimed: wire.Job) -> None:
        try:
            answer = await self._api.once("GET", "/v1/time", {}, wire.TimeResult, _LONGEST_WAIT)
        except UnlessError as error:
            self._troubles.warn("cannot read the length of a lease", error)
            return
        length = (claimed.lease_until - answer.now).total_seconds()
        if length > 0:  # Or else the clock has jumped since the claim.
            self._length = length

    def _interval(self) -> float:
        return max(min(_LONGEST_WAIT, self._length / 3), 0.01)

    async def keep(self) -> None:
        backoff = Backoff()
        while True:
            await self._has_work.wait()
            # Quick jobs end within this pause, and need no heartbeat. It also paces the loop while
            # a job is stopping, when the server answers at once.
            await asyncio.sleep(self._interval() / 4)
            if not self._held:
                self._has_work.clear()
                continue
            try:
                await self._renew(list(self._held))
                backoff = Backoff()
            except UnlessError as error:
                self._troubles.warn(f"a heartbeat for {self._kind} failed", error)
                self._count_down()
                asked = error.retry_after if isinstance(error, APIError) else 0
                await asyncio.sleep(max(min(backoff.after(error), self._interval()), asked))

    async def _renew(self, attempts: list[Attempt]) -> None:
        sent = time.monotonic()
        wait = self._interval()
        body = {"tokens": [attempt.claimed.token for attempt in attempts], "wait": f"{wait:.3f}s"}
        # A server that does not answer must be noticed before the lease is over.
        timeout = wait + min(max(self._length / 2, 0.5), 3)
        answer = await self._api.once("POST", "/v1/heartbeat", body, wire.HeartbeatResult, timeout)
        for attempt, beat in zip(attempts, answer.jobs, strict=True):
            if attempt not in self._held:
                continue
            self.release(attempt)
            if beat.status != "lost":
                self._held[attempt] = _Lease(sent)
            if beat.status != "running":
                attempt.abort(beat.status)

    def _count_down(self) -> None:
        """Stop each job at the end of its lease, unless a heartbeat gets through before then."""
        self._measure_at = 0  # The server may come back with another length.
        for attempt, lease in self._held.items():
            if not lease.expiry:
                left = lease.renewed + self._length - time.monotonic()
                lease.expiry = asyncio.get_running_loop().call_later(left, self._expire, attempt)

    def _expire(self, attempt: Attempt) -> None:
        error = WorkerError(f"the lease of {attempt.name!r} could not be renewed")
        self._troubles.report(error, attempt.job, logging.WARNING)
        attempt.abort("lease")
