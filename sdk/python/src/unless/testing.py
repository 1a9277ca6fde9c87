"""A server on fake time, for tests. The pytest fixture `unless_server` gives one to each test."""

import asyncio
import os
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

from . import _django, wire
from ._client import AsyncUnless
from ._sync import Unless
from ._test_process import ServerProcess
from ._test_workers import BackgroundWorker
from ._transport import complete
from ._values import Duration, Time, to_wire
from ._worker import AsyncWorker, Worker
from .errors import UnlessError, UnreachableError

__all__ = ["HandlerError", "TestServer"]

T = TypeVar("T")

# The server bounds the wait at each moment of fake time, but an advance may have any number of those.
_TIMEOUT = 3600


class HandlerError(UnlessError):
    """Handlers, webhooks or outbox rows have failed while the clock moved."""

    def __init__(self, failures: list[wire.FailedAttempt]) -> None:
        lines = [f"{f.kind} {f.key!r}, attempt {f.attempt} at {f.at.isoformat()}: {f.error}" for f in failures]
        super().__init__("\n  ".join(["something failed (if the test means it to, give allow_failures=True):", *lines]))
        self.failures = failures


class TestServer:
    """Runs `unless serve --fake-time`, from `UNLESS_BIN` or the PATH. Call `reset` before each test.

    `pull` has the kinds that workers handle, `webhooks` a URL for each kind that is delivered, and `config` the path of
    the server's file. `outbox_url` is a PostgreSQL database whose outbox is relayed, and whose outbox and inbox are
    emptied at each reset. The clock begins at `start`, or at noon UTC on 1 January 2030. The server sees none of this
    process's `UNLESS_*` variables, but only those in `env`. `flags` are further arguments for it.
    """

    __test__ = False  # Its name would have pytest collect it.

    def __init__(
        self,
        *,
        pull: Sequence[str] = (),
        webhooks: Mapping[str, str] | None = None,
        config: str | os.PathLike[str] | None = None,
        outbox_url: str | None = None,
        namespace: str = "default",
        start: datetime | None = None,
        env: Mapping[str, str] | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        if isinstance(pull, str) or isinstance(flags, str):
            raise TypeError('pull and flags must be lists, such as ["expire"]')
        self._flags = [f"--namespace={namespace}"]
        self._flags += [f"--pull={kind}" for kind in pull]
        self._flags += [f"--webhook={kind}={url}" for kind, url in (webhooks or {}).items()]
        if config is not None:
            self._flags.append(f"--config={os.fspath(config)}")
        if start is not None:
            self._flags.append(f"--fake-time-start={to_wire({'start': start})['start']}")
        self._flags += flags
        self._env = dict(env or {})
        if outbox_url is not None:
            self._env["UNLESS_OUTBOX_URL"] = outbox_url
        self._client_options: dict[str, Any] = {"token": self._env.get("UNLESS_TOKEN"), "namespace": namespace}
        self._started: tuple[ServerProcess, Unless] | None = None
        self._workers: list[BackgroundWorker] = []

    def start(self) -> Self:
        """Start the server, and return once it answers."""
        if self._started:
            raise RuntimeError("this server is already running")
        process = ServerProcess(self._flags, self._env)
        self._started = process, Unless(process.url, **self._client_options)
        self._guard_outbox(self.client._client)
        return self

    def close(self) -> None:
        """Stop the workers and the server, and remove its data."""
        self.stop_workers()
        if self._started:
            process, client = self._started
            self._started = None
            client.close()
            process.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _parts(self) -> tuple[ServerProcess, Unless]:
        if not self._started:
            raise RuntimeError("this server is not running: call start, or use it in a with statement")
        return self._started

    @property
    def url(self) -> str:
        """The server's address, which a reset does not change."""
        return self._parts()[0].url

    @property
    def client(self) -> Unless:
        """A client of the server, which is closed with it."""
        return self._parts()[1]

    def async_client(self) -> AsyncUnless:
        """Make an async client of the server."""
        return self._guard_outbox(AsyncUnless(self.url, **self._client_options))

    def _guard_outbox(self, client: AsyncUnless) -> AsyncUnless:
        from_file = any(flag.startswith("--outbox-url-file") for flag in self._flags)
        if not from_file and "UNLESS_OUTBOX_URL" not in self._env:
            client._outbox.refusal = "this test server would never see a command with tx: give it an outbox_url"
        return client

    def take_log(self) -> str:
        """Return the server's warnings and errors since the last call."""
        return self._parts()[0].take_log()

    def _request(self, method: str, path: str, fields: Mapping[str, object], answer: type[T]) -> T:
        try:
            return complete(self.client._client._api.once(method, path, to_wire(fields), answer, _TIMEOUT))
        except UnreachableError as error:
            error.add_note(f"The server's log:\n{self.take_log()}")
            raise

    def now(self) -> Time:
        """Read the fake clock."""
        return self._request("GET", "/v1/time", {}, wire.TimeResult).now

    def reset(self, *, start: datetime | None = None) -> None:
        """Stop the workers, remove every action and row, and set the clock back."""
        self.stop_workers()
        self._request("POST", "/v1/test/reset", {"start": start}, wire.ResetResult)
        # A row waits for the server's stamp however long that takes, once the client knows that its clock is fake.
        complete(self.client._client._api.stamp([{}]))

    def work(self, worker: Worker[Any] | AsyncWorker[Any]) -> None:
        """Run a worker until it is stopped, or until the next reset. `advance` waits for it."""
        self._workers.append(BackgroundWorker(worker))

    def stop_workers(self) -> None:
        """Stop the workers that were given to `work`."""
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.join()

    def advance(
        self,
        by: Duration | None = None,
        *,
        to: datetime | None = None,
        allow_failures: bool = False,
        patience: Duration | None = None,
    ) -> wire.AdvanceResult:
        """Move the clock, and return once all that fell due has run, each at its own time.

        It raises `HandlerError` if an attempt has failed, unless `allow_failures` is set. It raises `APIError` if a
        handler takes longer than `patience` in real time, which is 30 seconds by default.
        """
        __tracebackhide__ = True
        if any(worker.shares_this_thread() for worker in self._workers):
            raise RuntimeError("advance would block the event loop of a worker: use await advance_async(...)")
        _django.refuse_rows_of_test_case()
        return _checked(self._advance(by, to, patience), allow_failures)

    async def advance_async(
        self,
        by: Duration | None = None,
        *,
        to: datetime | None = None,
        allow_failures: bool = False,
        patience: Duration | None = None,
    ) -> wire.AdvanceResult:
        """Do what `advance` does, and let the event loop run handlers meanwhile."""
        __tracebackhide__ = True
        _django.refuse_rows_of_test_case()
        return _checked(await asyncio.to_thread(self._advance, by, to, patience), allow_failures)

    def _advance(self, by: Duration | None, to: datetime | None, patience: Duration | None) -> wire.AdvanceResult:
        body = {"by": by, "to": to, "patience": patience, "workers": self._working_kinds()}
        try:
            return self._request("POST", "/v1/test/advance", body, wire.AdvanceResult)
        except UnlessError:
            self._working_kinds()  # The end of a worker says more than the wait for it.
            raise

    def _working_kinds(self) -> list[str]:
        return [worker.kind for worker in self._workers if worker.is_running()]


def _checked(result: wire.AdvanceResult, allow_failures: bool) -> wire.AdvanceResult:
    __tracebackhide__ = True
    if result.unclaimed:
        kinds = ", ".join(result.unclaimed)
        warnings.warn(f"due actions of {kinds} have not run, as no worker or webhook takes them", stacklevel=3)
    if result.failures and not allow_failures:
        raise HandlerError(result.failures)
    return result
