"""The commands of one kind."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, NotRequired, TypedDict, TypeVar, Unpack, overload

import msgspec
from uuid6 import uuid7

from . import _update, _waiting, _webhook, wire
from ._api import API
from ._drivers import Transaction
from ._job import Job
from ._options import CancelOptions, CountdownOptions, EraseOptions, SkipOptions
from ._outbox import NO_TX, Operation, Outbox, Receipt
from ._payloads import Codec
from ._readers import digest_reader, payload_reader
from ._row_checks import SERIES_RULES
from ._steps import Step, encode_payloads
from ._supervisor import Limits
from ._troubles import ErrorHook
from ._values import Duration, to_wire
from ._worker import AsyncWorker
from .errors import APIError, UnknownOutcomeError, UnlessError

T = TypeVar("T")

_NO_PAYLOAD: Any = None


class ScheduleOptions(TypedDict, total=False):
    """An action needs `at` or `after`, and a series `cron`, `rrule` or `every`. A `sequence` has its own times."""

    at: datetime
    after: Duration
    id: str
    issued_at: datetime
    mode: wire.Mode
    item: str
    max_items: int
    max_wait: Duration
    priority: wire.Priority
    window: str
    grace: Duration
    start_within: Duration
    give_up_after: Duration
    tenant: str | None
    tags: list[str]
    cron: str
    rrule: str
    every: Duration
    count: int
    tz: str
    until: datetime
    catch_up: wire.CatchUp
    jitter: Duration


class ScheduleItem(ScheduleOptions, Generic[T]):
    """One item of `schedule_many`."""

    key: str
    payload: NotRequired[T]
    sequence: NotRequired[Sequence[Step[T]]]


class AsyncKind(Generic[T]):
    """A kind whose payloads are of the type T. Where several actions are candidates, a command needs an `id`.

    A command with a `tenant` is refused if its key belongs to another tenant.
    One with `tx` writes a row of the outbox in that transaction, and takes effect only if it commits.
    """

    name: str = ""  # A mock made from the class has only what the class has.

    def __init__(self, api: API, outbox: Outbox, name: str, payload: type[T]) -> None:
        self.name = name
        self._api = api
        self._outbox = outbox
        self._codec = Codec(payload)

    def _body(self, key: str, **fields: object) -> dict[str, Any]:
        return to_wire(self._on_key(key, fields))

    def _on_key(self, key: str, fields: Mapping[str, object]) -> dict[str, object]:
        if not isinstance(key, str):
            # A key that was left out would widen a series' pause to the whole kind.
            raise TypeError(f"key must be a str, not {type(key).__name__}")
        return {**fields, "kind": self.name, "key": key}

    async def _write(self, tx: Transaction, operation: Operation, key: str, **fields: object) -> Receipt:
        return await self._outbox.write(tx, operation, self._on_key(key, fields))

    def _schedule_body(
        self, key: str, payload: T = _NO_PAYLOAD, sequence: object = None, **options: object
    ) -> tuple[dict[str, Any], str | None]:
        """Return the request, and the id if this call made it up."""
        body = self._body(key, **encode_payloads(self._codec, payload, sequence), **options)
        # A caller's own stamp already marks a repeat, which a fresh id would hide. A series takes no id.
        if body.keys() & {"id", "issued_at", *SERIES_RULES}:
            return body, None
        # The server remembers a cancelled id until its fire time, unless it is a UUIDv7 that came with a stamp.
        body["id"] = str(uuid7())
        return body, body["id"]

    @overload
    async def schedule(
        self,
        key: str,
        payload: T = ...,
        *,
        sequence: Sequence[Step[T]] | None = ...,
        **options: Unpack[ScheduleOptions],
    ) -> wire.ScheduleResult: ...
    @overload
    async def schedule(
        self,
        key: str,
        payload: T = ...,
        *,
        tx: Transaction,
        sequence: Sequence[Step[T]] | None = ...,
        **options: Unpack[ScheduleOptions],
    ) -> Receipt: ...
    async def schedule(
        self,
        key: str,
        payload: T = _NO_PAYLOAD,
        *,
        tx: Transaction = NO_TX,
        sequence: Sequence[Step[T]] | None = None,
        **options: Unpack[ScheduleOptions],
    ) -> wire.ScheduleResult | Receipt:
        """Schedule an action or a `sequence` of steps, add an `item` to a digest, or declare the key's series."""
        if tx is not NO_TX:
            payloads = encode_payloads(self._codec, payload, sequence)
            return await self._write(tx, "schedule", key, **payloads, **options)
        body, own_id = self._schedule_body(key, payload, sequence, **options)
        await self._api.stamp([body])
        result = await self._api.command(
            "/v1/schedule", body, wire.ScheduleResult, repeatable=body.get("mode") != "keep"
        )
        return _as_first_answer(result, own_id)

    async def schedule_many(self, items: Iterable[ScheduleItem[T]]) -> Sequence[wire.ScheduleResult | UnlessError]:
        """Schedule up to 1,000 items, not atomically. Each has its result or its error at its own index."""
        requests = [self._schedule_body(**item) for item in items]
        if not requests:
            return []
        bodies = [body for body, _ in requests]
        await self._api.stamp(bodies)
        repeatable = all(body.get("mode") != "keep" for body in bodies)
        try:
            batch = await self._api.command(
                "/v1/schedule/batch", {"items": bodies}, wire.BatchResult, repeatable=repeatable
            )
        except UnknownOutcomeError as error:
            return [UnknownOutcomeError(str(error), body.get("id"), body["issued_at"]) for body in bodies]
        return [_item_result(item, *request) for item, request in zip(batch.results, requests, strict=True)]

    @overload
    async def cancel(self, key: str, **options: Unpack[CancelOptions]) -> wire.CancelResult: ...
    @overload
    async def cancel(self, key: str, *, tx: Transaction, **options: Unpack[CancelOptions]) -> Receipt: ...
    async def cancel(
        self,
        key: str,
        *,
        id: str | None = None,
        item: str | None = None,
        issued_at: datetime | None = None,
        force: bool = False,
        seal: bool = False,
        reason: str | None = None,
        tenant: str | None = None,
        tx: Transaction = NO_TX,
    ) -> wire.CancelResult | Receipt:
        """Cancel the key's actions, or withdraw an `item`. What is "cancelled" never started and never will."""
        fields = dict(id=id, item=item, issued_at=issued_at, force=force, seal=seal, reason=reason, tenant=tenant)
        if tx is not NO_TX:
            return await self._write(tx, "cancel", key, **fields)
        return await self._api.stamped("/v1/cancel", self._body(key, **fields), wire.CancelResult)

    async def reschedule(
        self,
        key: str,
        *,
        at: datetime | None = None,
        after: Duration | None = None,
        id: str | None = None,
        tenant: str | None = None,
        if_version: int = _update.ANY_VERSION,
    ) -> wire.Result:
        """Move a waiting action. With `if_version`, the outcome is "conflict" if it has changed since you read it."""
        body = self._body(key, at=at, after=after, id=id, tenant=tenant, if_version=_update.condition(if_version))
        return await self._api.command("/v1/reschedule", body, wire.Result)

    async def update(
        self,
        key: str,
        payload: T | _update.Edit[T],
        *,
        id: str | None = None,
        tenant: str | None = None,
        if_version: int = _update.ANY_VERSION,
    ) -> wire.Result:
        """Change the payload of an action that has not started.

        A function gets the present payload, and changes it or returns the new one. The fields that T lacks stay.
        It is run again if another write came in between, unless you give `if_version`.
        """
        body = self._body(key, id=id, tenant=tenant, if_version=_update.condition(if_version))
        if callable(payload):
            return await _update.update_with(self._api, self._codec, body, payload)
        return await _update.send(self._api, {**body, "payload": self._codec.encode(payload)})

    async def retry(
        self, key: str, *, id: str | None = None, now: bool = False, force: bool = False, tenant: str | None = None
    ) -> wire.Result:
        """Put a parked action back. With `now`, also end a backoff or a snooze.

        The outcome is "superseded" once a later replace or debounce of the key has started, unless you give `force`.
        """
        body = self._body(key, id=id, now=now, force=force, tenant=tenant)
        return await self._api.command("/v1/retry", body, wire.Result)

    async def compensate(self, key: str, *, id: str | None = None, tenant: str | None = None) -> wire.Result:
        """Ask for the undo of an action that has started."""
        return await self._api.command("/v1/compensate", self._body(key, id=id, tenant=tenant), wire.Result)

    @overload
    async def erase(self, key: str, **options: Unpack[EraseOptions]) -> wire.EraseResult: ...
    @overload
    async def erase(self, key: str, *, tx: Transaction, **options: Unpack[EraseOptions]) -> Receipt: ...
    async def erase(
        self, key: str, *, issued_at: datetime | None = None, tenant: str | None = None, tx: Transaction = NO_TX
    ) -> wire.EraseResult | Receipt:
        """Cancel what waits, and remove the key's history and payloads. What was issued after the erase is `spared`."""
        if tx is not NO_TX:
            return await self._write(tx, "erase", key, issued_at=issued_at, tenant=tenant)
        body = self._body(key, issued_at=issued_at, tenant=tenant)
        await self._api.stamp([body])
        # A repeat would answer "not_found" of a key that this call has erased.
        return await self._api.command("/v1/erase", body, wire.EraseResult)

    @overload
    async def skip(self, key: str, **options: Unpack[SkipOptions]) -> wire.SkipResult: ...
    @overload
    async def skip(self, key: str, *, tx: Transaction, **options: Unpack[SkipOptions]) -> Receipt: ...
    async def skip(
        self,
        key: str,
        *,
        at: datetime | None = None,
        issued_at: datetime | None = None,
        tenant: str | None = None,
        tx: Transaction = NO_TX,
    ) -> wire.SkipResult | Receipt:
        """Leave out the series' next occurrence, or the one at `at`. With `tx`, it needs `at`."""
        if tx is not NO_TX:
            return await self._write(tx, "skip", key, at=at, issued_at=issued_at, tenant=tenant)
        body = self._body(key, at=at, issued_at=issued_at, tenant=tenant)
        return await self._api.stamped("/v1/skip", body, wire.SkipResult)

    async def pause(self) -> wire.PauseResult:
        """Start no action of the kind, in any process, until `resume`."""
        return await self._api.command("/v1/pause", {"kind": self.name}, wire.PauseResult)

    async def resume(self) -> wire.PauseResult:
        """End the kind's pause."""
        return await self._api.command("/v1/resume", {"kind": self.name}, wire.PauseResult)

    @overload
    async def pause_countdown(
        self, key: str, duration: Duration, **options: Unpack[CountdownOptions]
    ) -> wire.PauseResult: ...
    @overload
    async def pause_countdown(
        self, key: str, duration: Duration, *, tx: Transaction, **options: Unpack[CountdownOptions]
    ) -> Receipt: ...
    async def pause_countdown(
        self,
        key: str,
        duration: Duration,
        *,
        issued_at: datetime | None = None,
        tenant: str | None = None,
        tx: Transaction = NO_TX,
    ) -> wire.PauseResult | Receipt:
        """Stop the countdown of the key's waiting actions until `resume_countdown`, or for at most `duration`."""
        if not isinstance(duration, Duration):
            # With no duration, the request would pause the key's series without end.
            raise TypeError(f'duration must be a timedelta or text such as "5m", not {type(duration).__name__}')
        fields = {"for": duration, "issued_at": issued_at, "tenant": tenant}
        if tx is not NO_TX:
            return await self._write(tx, "pause", key, **fields)
        return await self._api.stamped("/v1/pause", self._body(key, **fields), wire.PauseResult)

    @overload
    async def resume_countdown(self, key: str, **options: Unpack[CountdownOptions]) -> wire.PauseResult: ...
    @overload
    async def resume_countdown(self, key: str, *, tx: Transaction, **options: Unpack[CountdownOptions]) -> Receipt: ...
    async def resume_countdown(
        self, key: str, *, issued_at: datetime | None = None, tenant: str | None = None, tx: Transaction = NO_TX
    ) -> wire.PauseResult | Receipt:
        """Let the countdown go on with the time that was left."""
        if tx is not NO_TX:
            return await self._write(tx, "resume", key, issued_at=issued_at, tenant=tenant)
        body = self._body(key, issued_at=issued_at, tenant=tenant)
        return await self._api.stamped("/v1/resume", body, wire.PauseResult)

    async def pause_series(self, key: str, *, tenant: str | None = None) -> wire.PauseResult:
        """Pause the key's series."""
        return await self._api.command("/v1/pause", self._body(key, tenant=tenant, series=True), wire.PauseResult)

    async def resume_series(self, key: str, *, tenant: str | None = None) -> wire.PauseResult:
        """End the pause of the key's series."""
        return await self._api.command("/v1/resume", self._body(key, tenant=tenant, series=True), wire.PauseResult)

    async def paused(self) -> bool:
        """Tell whether the kind is paused."""
        # Every key's timeline says so, also that of a key which was never used.
        return (await self._present(self.name)).paused

    async def get(self, key: str, id: str) -> wire.Action | None:
        """Read one action, whose payload `decode` reads. It is None if the key does not remember it."""
        return next((action for action in (await self._present(key)).actions if action.id == id), None)

    async def _present(self, key: str) -> wire.Timeline:
        return await self._api.read("/v1/timeline", self._body(key, events=False), wire.Timeline)

    async def timeline(self, key: str) -> wire.Timeline:
        """Read the key's actions, events and series. It is never behind."""
        return await self._api.read("/v1/timeline", self._body(key), wire.Timeline)

    async def wait_for(self, key: str, *, id: str | None = None, timeout: float | None = None) -> wire.AwaitResult:
        """Wait until an action is settled or parked. After `timeout` seconds, the result's `done` is False.

        With no `id`, the wait ends when the key has nothing left to run, or with a series' next occurrence.
        """
        return await _waiting.wait_for(self._api, self.name, key, id, timeout)

    async def lookup(self, keys: Sequence[str]) -> list[wire.KeySummary]:
        """Sum up what up to 100 keys remember, each at its own index. It is never behind."""
        body = {"kind": self.name, "keys": keys}
        return (await self._api.read("/v1/lookup", body, wire.LookupResult, "POST")).keys

    def decode(self, payload: msgspec.Raw) -> T:
        """Read the payload of a timeline's action or series."""
        return self._codec.decode(payload)

    def verify_webhook(self, body: bytes, headers: Mapping[str, str], *, secret: str) -> _webhook.WebhookJob[T]:
        """Check a delivery, given its raw body, or raise `WebhookError`. It makes no request."""
        return _webhook.verify(self.name, self._codec, body, headers, secret)

    def worker(
        self,
        handler: Callable[[Job[T]], Awaitable[None]],
        *,
        concurrency: int = 10,
        shutdown_timeout: float = 20,
        abandon_after: float = 30,
        max_abandoned: int = 100,
        max_blocked: float = 600,
        on_error: ErrorHook | None = None,
    ) -> AsyncWorker[T]:
        """Make a worker that handles up to `concurrency` jobs at a time.

        A handler that outlasts its stop by `abandon_after` seconds is given up. `run` raises once more than
        `max_abandoned` of those still run. `on_error(error, job)` hears of handlers' errors and the worker's troubles.
        The jobs are stopped if the event loop stays blocked for `max_blocked` seconds.
        """
        limits = Limits(concurrency, shutdown_timeout, abandon_after, max_abandoned, max_blocked)
        return AsyncWorker(self._api.settings, self.name, payload_reader(self._codec), handler, limits, on_error)

    def digest_worker(
        self,
        handler: Callable[[Job[list[T]]], Awaitable[None]],
        *,
        concurrency: int = 10,
        shutdown_timeout: float = 20,
        abandon_after: float = 30,
        max_abandoned: int = 100,
        max_blocked: float = 600,
        on_error: ErrorHook | None = None,
    ) -> AsyncWorker[list[T]]:
        """Make a `worker` whose handler gets a digest's payloads in the order of their stamps.

        An action that is no digest comes as a list of one.
        """
        limits = Limits(concurrency, shutdown_timeout, abandon_after, max_abandoned, max_blocked)
        return AsyncWorker(self._api.settings, self.name, digest_reader(self._codec), handler, limits, on_error)


def _as_first_answer(result: wire.ScheduleResult, own_id: str | None) -> wire.ScheduleResult:
    # No one else has this id, so the duplicate is of this call's own first send. Steps add their numbers to it.
    if own_id and result.outcome == "duplicate" and result.action and result.action.id.startswith(own_id):
        return msgspec.structs.replace(result, outcome="scheduled")
    return result


def _item_result(item: wire.ItemResult, body: dict[str, Any], own_id: str | None) -> wire.ScheduleResult | UnlessError:
    if item.outcome:
        result = wire.ScheduleResult(
            outcome=item.outcome,
            action=item.action,
            actions=item.actions,
            replaced=item.replaced,
            spared=item.spared,
            handled=item.handled,
            next=item.next,
            series=item.series,
        )
        return _as_first_answer(result, own_id)
    if item.error and item.error.code != "unknown_outcome":
        return APIError(item.error.status, item.error.detail, item.error.code, item.error.field)
    return UnknownOutcomeError("the item may have been recorded", body.get("id"), body["issued_at"])
