"""Pull workers: they claim for free slots, keep the leases, and report each result."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from . import wire
from ._api import API, Backoff, is_transient, log
from ._job import Job, Permanent, Snooze
from ._output import Output
from ._payloads import Codec
from ._transport import AsyncTransport, Settings
from ._values import Time, to_wire
from .errors import APIError, UnlessError

T = TypeVar("T")
StopReason: TypeAlias = Literal["stop", "lost", "lease", "shutdown"]

_CLAIM_WAIT = 30
_HEARTBEAT_WAIT = 1.0  # A new job joins the next heartbeat, so this is how late it can hear of a stop.
_CLOCK_MAX_AGE = 10
_LAST_REPORTS = 5  # How long stopped handlers have, at a shutdown, to return and be reported.


@dataclass
class _Attempt:
    claimed: wire.Job
    stop: threading.Event = field(default_factory=threading.Event)
    reason: StopReason | None = None
    returned: bool = False
    cancellable: asyncio.Future[None] | None = None
    expiry: asyncio.TimerHandle | None = None

    def abort(self, reason: StopReason) -> None:
        # A heartbeat that is under way when a job is reported answers that the job is lost.
        if self.reason is None and not self.returned:
            self.stop.set()
            if self.cancellable:
                self.cancellable.cancel()
        if self.reason is None or reason == "lost":
            self.reason = reason


class _Worker(Generic[T]):
    def __init__(
        self,
        settings: Settings,
        kind: str,
        codec: Codec[T],
        handler: Callable[[Job[T]], Any],
        concurrency: int,
        shutdown_timeout: float,
    ) -> None:
        if not 1 <= concurrency <= 1000:
            raise ValueError(f"concurrency must be from 1 to 1000, not {concurrency}")
        self._settings, self._kind, self._codec, self._handler = settings, kind, codec, handler
        self._concurrency, self._shutdown_timeout = concurrency, shutdown_timeout
        self._attempts: dict[asyncio.Task[None], _Attempt] = {}
        self._has_work = asyncio.Event()
        self._stopping: Future[None] = Future()
        self._has_run = False
        self._clock_offset = 0.0
        self._clock_read_at = float("-inf")

    def stop(self) -> None:
        """Begin a graceful shutdown, from any thread or a signal handler.

        Handlers have `shutdown_timeout` seconds to finish. Then they are stopped, and their actions run elsewhere.
        """
        with suppress(InvalidStateError):
            self._stopping.set_result(None)

    def _start(self, job: Job[T], attempt: _Attempt) -> Awaitable[None]:
        raise NotImplementedError

    async def _run(self) -> None:
        if self._has_run:
            raise RuntimeError("a worker runs once: make a new one")
        self._has_run = True
        self._loop = asyncio.get_running_loop()
        # The worker has its own connections, so that a busy client cannot hold up a heartbeat.
        self._api = API(self._settings, AsyncTransport(self._settings))
        claims, heartbeats = asyncio.create_task(self._claim_loop()), asyncio.create_task(self._heartbeat_loop())
        ends: list[asyncio.Future[None]] = [claims, heartbeats, asyncio.wrap_future(self._stopping)]
        try:
            done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for end in done:
                end.result()
        finally:
            self.stop()
            try:
                await _cancel([claims])
                await self._drain()
            finally:
                await _cancel([heartbeats, *self._attempts])
                await self._api.transport.close()

    async def _drain(self) -> None:
        try:
            if self._attempts:
                await asyncio.wait(self._attempts, timeout=self._shutdown_timeout)
        finally:
            for attempt in self._attempts.values():
                attempt.abort("shutdown")
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=_LAST_REPORTS)
        if self._attempts:
            log.warning(
                "%d jobs of %s were not reported, and run again when their leases lapse",
                len(self._attempts),
                self._kind,
            )

    async def _read_clock(self, timeout: float | None = None) -> None:
        sent = self._loop.time()
        if sent - self._clock_read_at > _CLOCK_MAX_AGE:
            answer = await self._api.once("GET", "/v1/time", {}, wire.TimeResult, timeout)
            # Counting from the send makes a lease end here a little before it does on the server.
            self._clock_offset, self._clock_read_at = answer.now.timestamp() - sent, sent

    def _extend(self, attempt: _Attempt, lease_until: Time) -> None:
        if attempt.expiry:
            attempt.expiry.cancel()
        attempt.expiry = self._loop.call_at(lease_until.timestamp() - self._clock_offset, self._expire, attempt)

    def _expire(self, attempt: _Attempt) -> None:
        log.warning("the lease of %r could not be renewed", attempt.claimed.action.business_key)
        self._clock_read_at = float("-inf")
        attempt.abort("lease")

    async def _claim_loop(self) -> None:
        backoff = Backoff()
        while not self._stopping.done():
            if len(self._attempts) >= self._concurrency:
                await asyncio.wait(self._attempts, return_when=asyncio.FIRST_COMPLETED)
                continue
            try:
                await self._read_clock()
                body = {
                    "kind": self._kind,
                    "max": min(self._concurrency - len(self._attempts), 256),
                    "wait": f"{_CLAIM_WAIT}s",
                }
                answer = await self._api.once(
                    "POST", "/v1/claim", body, wire.ClaimResult, _CLAIM_WAIT + self._settings.timeout
                )
            except UnlessError as error:
                if not is_transient(error):
                    raise
                log.warning("cannot claim jobs of %s, and will try again: %s", self._kind, error)
                self._clock_read_at = float("-inf")
                await asyncio.sleep(backoff.after(error))
                continue
            backoff = Backoff()
            for claimed in answer.jobs:
                attempt = _Attempt(claimed)
                self._extend(attempt, claimed.lease_until)
                task = asyncio.create_task(self._work(attempt))
                self._attempts[task] = attempt
                task.add_done_callback(self._forget)
                self._has_work.set()

    def _forget(self, task: asyncio.Task[None]) -> None:
        if expiry := self._attempts.pop(task).expiry:
            expiry.cancel()

    def _leased(self) -> list[_Attempt]:
        return [attempt for attempt in self._attempts.values() if attempt.reason != "lost"]

    def _heartbeat_interval(self) -> float:
        """Return a third of the shortest lease that is left."""
        now = self._loop.time()
        left = [a.expiry.when() - now for a in self._leased() if a.expiry and a.expiry.when() > now]
        return max(min([_HEARTBEAT_WAIT, *(seconds / 3 for seconds in left)]), 0.01)

    async def _heartbeat_loop(self) -> None:
        backoff = Backoff()
        while True:
            await self._has_work.wait()
            # Quick jobs end within this pause, and need no heartbeat. It also paces the loop while
            # a job is stopping, when the server answers at once.
            await asyncio.sleep(self._heartbeat_interval() / 4)
            attempts, wait = self._leased(), self._heartbeat_interval()
            if not attempts:
                self._has_work.clear()
                continue
            body = {"tokens": [attempt.claimed.token for attempt in attempts], "wait": f"{wait:.3f}s"}
            try:
                answer = await self._api.once("POST", "/v1/heartbeat", body, wire.HeartbeatResult, wait + 3)
                for attempt, beat in zip(attempts, answer.jobs, strict=True):
                    if beat.lease_until and beat.status != "lost" and attempt.expiry and not attempt.expiry.cancelled():
                        self._extend(attempt, beat.lease_until)
                    if beat.status != "running":
                        attempt.abort(beat.status)
                await self._read_clock(timeout=_HEARTBEAT_WAIT)
                backoff = Backoff()
            except UnlessError as error:
                log.warning("a heartbeat for %s failed: %s", self._kind, error)
                asked = error.retry_after if isinstance(error, APIError) else 0
                await asyncio.sleep(max(min(backoff.after(error), self._heartbeat_interval()), asked))

    async def _work(self, attempt: _Attempt) -> None:
        report = await self._handle(attempt)
        attempt.returned = True
        name, backoff = attempt.claimed.action.business_key, Backoff()
        while True:
            try:
                body = to_wire({"token": attempt.claimed.token, **report})
                if (await self._api.once("POST", "/v1/finish", body, wire.FinishResult)).outcome == "lost":
                    log.warning("the result of %r was not recorded, because its action was taken back", name)
                return
            except UnlessError as error:
                log.warning("cannot report the result of %r: %s", name, error)
                if is_transient(error):
                    await asyncio.sleep(backoff.after(error))
                elif report["result"] == "snooze":
                    report = {"result": "error", "error": f"the snooze was refused: {error}"}
                elif report.get("output") is not None:
                    # A proxy may refuse a large body, and the work must not run again for that.
                    report = {"result": "success"}
                else:
                    return

    async def _handle(self, attempt: _Attempt) -> dict[str, object]:
        claimed = attempt.claimed
        try:
            payload = self._codec.decode(claimed.payload)
        except Exception as error:  # The type's own checks may raise anything.
            return {"result": "permanent", "error": f"the payload does not fit the kind's type: {_text(error)}"}
        trace = to_wire(
            {"traceparent": claimed.traceparent, "tracestate": claimed.tracestate, "baggage": claimed.baggage}
        )
        output = Output()
        job = Job(claimed.action, payload, trace, attempt.stop, output)
        try:
            job.raise_if_stopped()
            await self._start(job, attempt)
        except Permanent as error:
            return {"result": "permanent", "error": _text(error) or "Permanent"}
        except Snooze as snooze:
            return {"result": "snooze", "after": snooze.after, "busy": snooze.busy, "error": _text(snooze) or None}
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if attempt.reason == "shutdown":
                return {"result": "shutdown"}
            if attempt.reason == "stop":
                return {"result": "error", "error": "the handler was stopped by a forced cancel or the kind's timeout"}
            if attempt.reason:
                return {"result": "error", "error": "the handler was stopped because its lease was not renewed"}
            log.exception("the handler of %r failed", job.business_key)
            return {"result": "error", "error": f"{type(error).__name__}: {_text(error)}"}
        return {"result": "success", "output": output.take()}


def _text(error: BaseException) -> str:
    """Return an error's text, valid and short enough to send."""
    return str(error)[:1024].encode(errors="replace").decode()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    # httpx can swallow a cancellation that comes as a connection opens, so it is repeated.
    for _ in range(10):
        tasks = [task for task in tasks if task.cancel()]
        if tasks:
            await asyncio.wait(tasks, timeout=0.1)


class AsyncWorker(_Worker[T]):
    """Runs each job in a task, which is cancelled if the job must stop."""

    async def run(self) -> None:
        """Handle jobs until `stop` or cancellation, and shut down gracefully. A refused claim raises `APIError`."""
        await self._run()

    def _start(self, job: Job[T], attempt: _Attempt) -> Awaitable[None]:
        running: Awaitable[None] = self._handler(job)
        attempt.cancellable = asyncio.ensure_future(running)
        return attempt.cancellable


class Worker(_Worker[T]):
    """Runs each job in a thread, and sets `job.stop` if it must stop."""

    def run(self) -> None:
        """Handle jobs until `stop` or Ctrl-C, and shut down gracefully. A refused claim raises `APIError`."""
        asyncio.run(self._run())

    def _start(self, job: Job[T], attempt: _Attempt) -> Awaitable[None]:
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def call() -> None:
            try:
                if inspect.isawaitable(self._handler(job)):
                    raise TypeError("the handler is async, so its worker must come from AsyncUnless")
            except (StopIteration, SystemExit) as error:
                # The first cannot be set on an asyncio future, and the second would end the event loop.
                done.set_exception(RuntimeError(f"the handler raised {error!r}"))
            except BaseException as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        # A pool's threads would keep the process alive for a handler that ignores its stop.
        threading.Thread(target=call, name=f"unless-{self._kind}", daemon=True).start()
        return asyncio.wrap_future(done)
