"""A worker's own thread: it claims for free slots, gives up stuck handlers, and reports each result.

It has its own event loop and connections, so that nothing which a handler does to its own can cost a lease.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _signals, wire
from ._api import API, Backoff, is_transient
from ._attempt import STOP_CAUSES, Attempt, Result
from ._leases import Leases
from ._runners import Runner
from ._transport import AsyncTransport, Settings
from ._troubles import Troubles
from ._values import to_wire
from .errors import Abandoned, UnlessError, WorkerError

# These are in seconds.
_CLAIM_WAIT = 30
_WIND_DOWN = 5.0  # For the handlers that a shutdown has stopped to return.
_LAST_REPORTS = 3  # For their results to be recorded after that.
_REPORT_FULL_AFTER = 60.0
_REPORT_BLOCKED_AFTER = 30.0

_STACKS_SHOWN = 3


@dataclass(frozen=True)
class Limits:
    concurrency: int
    shutdown_timeout: float
    abandon_after: float
    max_abandoned: int
    max_blocked: float = math.inf  # Threads have no loop to block.

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= 1000:
            raise ValueError(f"concurrency must be from 1 to 1000, not {self.concurrency}")
        if not self.abandon_after > 0:
            raise ValueError(f"abandon_after must be a number of seconds above 0, not {self.abandon_after}")
        if not self.max_blocked > 0:
            raise ValueError(f"max_blocked must be a number of seconds above 0, not {self.max_blocked}")
        if not self.max_abandoned >= 0:
            raise ValueError(f"max_abandoned must be 0 or more, not {self.max_abandoned}")


class Supervisor:
    """Any thread may call its public methods. Once `ended` is done, `failure` has what `run` must raise."""

    def __init__(self, settings: Settings, kind: str, limits: Limits, troubles: Troubles) -> None:
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self.failure: BaseException | None = None
        self._settings = settings
        self._kind = kind
        self._limits = limits
        self._troubles = troubles
        self._attempts: dict[asyncio.Task[None], Attempt] = {}
        self._abandoned: list[Attempt] = []
        self._stopping: Future[None] = Future()
        self._hurrying: Future[None] = Future()

    def start(self, runner: Runner) -> None:
        self._runner = runner
        threading.Thread(target=self._run_thread, name=f"unless-worker-{self._kind}", daemon=True).start()

    def stop(self) -> None:
        with suppress(InvalidStateError):
            self._stopping.set_result(None)

    def hurry(self) -> None:
        """Stop, and give the handlers no time to finish."""
        self.stop()
        with suppress(InvalidStateError):
            self._hurrying.set_result(None)

    def _run_thread(self) -> None:
        try:
            self._troubles.start()
            asyncio.run(self._run())
        except BaseException as error:
            self._fail(error)
        self._troubles.close()
        self.ended.set_result(None)
        _signals.repeat_if_unheeded()

    def _fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.stop()

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    async def _run(self) -> None:
        settings = self._settings.with_certificates()
        self._api = API(settings, AsyncTransport(settings))
        self._leases = Leases(settings, self._kind, self._troubles)
        self._leases.start(self._fail)
        self._wound_down: asyncio.Future[None] = asyncio.Future()
        claims = asyncio.create_task(self._claim_loop())
        tasks = [claims, asyncio.create_task(self._watch_the_loop())]
        for task in tasks:
            task.add_done_callback(self._check)
        try:
            await asyncio.wrap_future(self._stopping)
            await _cancel([claims])
            await self._drain()
        finally:
            self._leases.close()
            await _cancel([*tasks, *self._attempts])
            await self._api.transport.close()

    async def _drain(self) -> None:
        if not self._attempts:
            return
        drained = asyncio.create_task(asyncio.wait(list(self._attempts)))
        await _first_of(drained, asyncio.wrap_future(self._hurrying), timeout=self._limits.shutdown_timeout)
        for attempt in self._attempts.values():
            attempt.abort("shutdown")
        await _first_of(drained, timeout=_WIND_DOWN)
        self._wound_down.set_result(None)
        await _first_of(drained, timeout=_LAST_REPORTS)
        if left := len(self._attempts):
            message = f"{left} jobs of {self._kind} were not reported, and run again when their leases lapse"
            self._troubles.report(WorkerError(message), level=logging.WARNING)

    async def _claim_loop(self) -> None:
        backoff = Backoff()
        while True:
            await self._until_a_slot_is_free()
            # While the handlers' loop is blocked, the jobs are better left to other workers.
            await asyncio.wrap_future(self._runner.ping())
            if self._stopping.done():
                return
            try:
                jobs = await self._claim()
            except UnlessError as error:
                if not is_transient(error):
                    raise
                self._troubles.warn(f"cannot claim jobs of {self._kind}, and will try again", error)
                await asyncio.sleep(backoff.after(error))
                continue
            backoff = Backoff()
            for claimed in jobs:
                attempt = Attempt(claimed)
                self._leases.hold(attempt)
                task = asyncio.create_task(self._work(attempt))
                self._attempts[task] = attempt
                task.add_done_callback(self._attempts.pop)
                task.add_done_callback(self._check)

    async def _claim(self) -> list[wire.Job]:
        free = self._limits.concurrency - len(self._attempts)
        body = {"kind": self._kind, "max": min(free, 256), "wait": f"{_CLAIM_WAIT}s"}
        timeout = _CLAIM_WAIT + self._settings.timeout
        return (await self._api.once("POST", "/v1/claim", body, wire.ClaimResult, timeout)).jobs

    async def _until_a_slot_is_free(self) -> None:
        """With a long timeout on the kind, nothing tells a long job from a hung one. So this only reports them."""
        waited = 0.0
        while len(self._attempts) >= self._limits.concurrency:
            patience = waited or _REPORT_FULL_AFTER
            if await _first_of(*self._attempts, timeout=patience):
                continue
            waited += patience
            error = WorkerError(
                f"every slot for {self._kind} has been taken for {waited:g} s, so the worker claims nothing. "
                "If the handlers hang, shorten the kind's timeout, or cancel their actions with force"
            )
            running = [attempt for attempt in self._attempts.values() if attempt.result.running()]
            self._troubles.report(_with_stacks(error, running), level=logging.WARNING)

    async def _watch_the_loop(self) -> None:
        patience = min(_REPORT_BLOCKED_AFTER, self._limits.max_blocked)
        step = patience / 30
        while True:
            await asyncio.sleep(step)
            answer = asyncio.wrap_future(self._runner.ping())
            try:
                if not await _first_of(answer, timeout=patience):
                    await self._outlast_block(answer, patience, step)
            finally:
                answer.cancel()

    async def _outlast_block(self, answer: asyncio.Future[None], blocked_for: float, step: float) -> None:
        self._report_block(blocked_for, "so the worker claims nothing")
        give_up_at = time.monotonic() + self._limits.max_blocked - blocked_for
        given_up = False
        while not await _first_of(answer, timeout=step):
            if not given_up and time.monotonic() >= give_up_at:
                given_up = True
                self._report_block(self._limits.max_blocked, "so its jobs are stopped")
            for attempt in self._attempts.values():
                if given_up or not attempt.result.running():
                    attempt.abort("blocked")

    def _report_block(self, seconds: float, outcome: str) -> None:
        error = WorkerError(f"the event loop of {self._kind} has been blocked for {seconds:g} s, {outcome}")
        error.add_note(f"It is at:\n{self._runner.stack()}")
        self._troubles.report(error)

    async def _work(self, attempt: Attempt) -> None:
        try:
            await self._leases.measure(self._api, attempt.claimed)
            self._runner.start(attempt)
            await self._finish(attempt, await self._result(attempt))
        finally:
            self._leases.release(attempt)

    async def _result(self, attempt: Attempt) -> Result:
        ended = asyncio.wrap_future(attempt.result)
        stopped = asyncio.create_task(attempt.stopped.wait())
        try:
            await _first_of(ended, stopped)
            stopped_at = time.monotonic()
            if not ended.done():
                await _first_of(ended, self._wound_down, timeout=self._limits.abandon_after)
        finally:
            ended.cancel()
            stopped.cancel()
        if attempt.result.cancel():
            return {"result": "shutdown"}  # The handler never started, so this uses up no attempt.
        if attempt.result.done():
            return attempt.result.result()
        return self._abandon(attempt, min(time.monotonic() - stopped_at, self._limits.abandon_after))

    def _abandon(self, attempt: Attempt, waited: float) -> Result:
        outcome = f"has not ended {waited:.3g} s after its stop ({STOP_CAUSES[attempt.reason or 'stop']})"
        error = Abandoned(f"the handler of {attempt.name!r} {outcome}, and is given up")
        self._troubles.report(_with_stacks(error, [attempt]), attempt.job)
        self._abandoned = [stuck for stuck in [*self._abandoned, attempt] if not stuck.result.done()]
        if len(self._abandoned) > self._limits.max_abandoned and not self._stopping.done():
            failure = WorkerError(
                f"{len(self._abandoned)} handlers of {self._kind} were given up and still run, "
                f"which is more than max_abandoned ({self._limits.max_abandoned}): restart the process"
            )
            self._troubles.report(failure)
            self._fail(failure)
        if attempt.reason == "shutdown":
            return {"result": "shutdown"}
        return {"result": "error", "error": f"the handler {outcome}, and is given up"}

    async def _finish(self, attempt: Attempt, result: Result) -> None:
        backoff = Backoff()
        while True:
            try:
                body = to_wire({"token": attempt.claimed.token, **result})
                answer = await self._api.once("POST", "/v1/finish", body, wire.FinishResult)
                break
            except (UnlessError, TypeError, ValueError) as error:  # A snooze may hold what cannot be sent.
                self._troubles.warn(f"cannot report the result of {attempt.name!r}", error, attempt.job)
                if isinstance(error, UnlessError) and is_transient(error):
                    await asyncio.sleep(backoff.after(error))
                elif result["result"] == "snooze":
                    result = {"result": "error", "error": f"the snooze was refused: {error}"}
                elif result.get("output") is not None:
                    # A proxy may refuse a large body, and the work must not run again for that.
                    result = {"result": "success"}
                else:
                    return
        if answer.outcome == "lost":
            message = f"the result of {attempt.name!r} was not recorded, because its action was taken back"
            self._troubles.report(WorkerError(message), attempt.job, logging.WARNING)


def _with_stacks(error: WorkerError, attempts: list[Attempt]) -> WorkerError:
    for attempt in attempts[:_STACKS_SHOWN]:
        error.add_note(f"The handler of {attempt.name!r} is at:\n{attempt.stack()}")
    return error


async def _first_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> bool:
    """Wait until one is done, and report whether that was in time. None is cancelled."""
    done, _ = await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


async def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    # httpx can swallow a cancellation that comes as a connection opens, so it is repeated.
    for _ in range(10):
        tasks = [task for task in tasks if task.cancel()]
        if tasks:
            await asyncio.wait(tasks, timeout=0.1)
