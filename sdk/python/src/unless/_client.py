"""The async client, and the commands and lists that span kinds."""

import ssl
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import msgspec

from . import _backup, _bulk, _events, _export, wire
from ._api import API
from ._drivers import Transaction
from ._inbox import AsyncInbox
from ._kind import AsyncKind
from ._options import CancelAllOptions, EraseAllOptions
from ._outbox import NO_TX, Outbox, Receipt
from ._payloads import Codec
from ._row_clock import RowClock
from ._transport import DEFAULT_URL, AsyncTransport, Settings, Transport
from ._values import Duration, Time, to_wire
from .errors import APIError

T = TypeVar("T")
Page = TypeVar("Page", wire.Page, wire.SeriesPage)


class AsyncUnless:
    """A client for asyncio.

    `timeout` limits the wait for one answer, and `retry_for` the time in which a call is tried again,
    both in seconds. `verify` is for private certificates. `namespace` is the server's, for the rows of the
    outbox and the inbox.
    """

    _transport: Callable[[Settings], Transport] = AsyncTransport
    _blocking = False

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        timeout: float = 35,
        retry_for: float = 30,
        verify: ssl.SSLContext | None = None,
        namespace: str = "default",
    ) -> None:
        settings = Settings(url, token, timeout, retry_for, verify)
        self._api = API(settings, type(self)._transport(settings))
        self._namespace = namespace
        self._row_clock = RowClock(self._api, self._blocking)
        self._outbox = Outbox(namespace, self._row_clock, self._blocking)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._api.transport.close()

    @overload
    def kind(self, name: str, payload: type[T]) -> AsyncKind[T]: ...
    @overload
    def kind(self, name: str, payload: Any = ...) -> AsyncKind[Any]: ...
    def kind(self, name: str, payload: Any = Any) -> AsyncKind[Any]:
        """Name a kind. Its payload may be a dataclass, a TypedDict, or any other type that msgspec reads."""
        return AsyncKind(self._api, self._outbox, name, payload)

    def inbox(self, database: object = None) -> AsyncInbox:
        """Open the inbox of a pool, an engine, a sessionmaker or Django's alias. `record` alone needs none."""
        return AsyncInbox(self._namespace, self._row_clock, database, self._blocking)

    async def bulk(
        self,
        command: Literal["cancel", "retry"],
        *,
        filter: _bulk.BulkFilter | None = None,
        actions: Iterable[wire.Action | _bulk.ActionRef] | None = None,
        dry_run: bool = False,
        as_of: str | None = None,
        all: bool = False,
        force: bool = False,
        now: bool = False,
        reason: str | None = None,
        issued_at: datetime | None = None,
        on_progress: Callable[[wire.BulkReport], None] | None = None,
    ) -> wire.BulkReport:
        """Cancel or retry all that match a filter, or the given actions. The server goes on if the call ends early.

        `on_progress` gets the counts so far, and the id for `stop_bulk`.
        """
        body: dict[str, object] = dict(command=command, dry_run=dry_run, as_of=as_of, all=all)
        body.update(force=force, now=now, reason=reason, issued_at=issued_at)
        if filter is not None:
            body["filter"] = _bulk.filter_to_wire(filter)
        if actions is not None:
            body["actions"] = [_bulk.ref_of(action) for action in actions]
        return await _bulk.run(self._api, body, on_progress)

    async def stop_bulk(self, id: str) -> wire.Status:
        """Stop the bulk command that has the id of a report. Its call then returns, with `unfinished`."""
        return await self._api.command("/v1/bulk/stop", {"id": id}, wire.Status, repeatable=True)

    @overload
    async def cancel_all(
        self, *, wait: Duration | bool = ..., **options: Unpack[CancelAllOptions]
    ) -> wire.Operation: ...
    @overload
    async def cancel_all(self, *, tx: Transaction, **options: Unpack[CancelAllOptions]) -> Receipt: ...
    async def cancel_all(
        self,
        *,
        tag: str | None = None,
        tenant: str | None = None,
        kind: str | None = None,
        issued_at: datetime | None = None,
        force: bool = False,
        reason: str | None = None,
        wait: Duration | bool = False,
        tx: Transaction = NO_TX,
    ) -> wire.Operation | Receipt:
        """Cancel all that has the tag or the tenant. The operation goes on after `wait` runs out."""
        body = dict(tag=tag, tenant=tenant, kind=kind, issued_at=issued_at, force=force, reason=reason, wait=wait)
        if tx is not NO_TX:
            return await self._outbox.write(tx, "cancel_all", body)
        return await self._api.stamped("/v1/cancel/all", body, wire.Operation)

    @overload
    async def erase_all(self, *, wait: Duration | bool = ..., **options: Unpack[EraseAllOptions]) -> wire.Operation: ...
    @overload
    async def erase_all(self, *, tx: Transaction, **options: Unpack[EraseAllOptions]) -> Receipt: ...
    async def erase_all(
        self,
        *,
        tag: str | None = None,
        tenant: str | None = None,
        kind: str | None = None,
        issued_at: datetime | None = None,
        wait: Duration | bool = False,
        tx: Transaction = NO_TX,
    ) -> wire.Operation | Receipt:
        """Erase the actions and series that have the tag or the tenant, and the history of their keys."""
        body = dict(tag=tag, tenant=tenant, kind=kind, issued_at=issued_at, wait=wait)
        if tx is not NO_TX:
            return await self._outbox.write(tx, "erase_all", body)
        return await self._api.stamped("/v1/erase/all", body, wire.Operation)

    async def preview_erase(
        self,
        *,
        tag: str | None = None,
        tenant: str | None = None,
        kind: str | None = None,
        issued_at: datetime | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[wire.ErasedKey, None]:
        """List what `erase_all` would remove and keep, through all pages. A key may come more than once."""
        query = to_wire(dict(tag=tag, tenant=tenant, kind=kind, issued_at=issued_at, limit=limit))
        await self._api.stamp([query])
        while True:
            page = await self._api.read("/v1/erase/preview", query, wire.ErasePreview)
            for key in page.keys:
                yield key
            if not page.next_cursor:
                return
            query["cursor"] = page.next_cursor

    async def ingest(self, events: Mapping[str, object] | Sequence[Mapping[str, object]]) -> wire.IngestResult:
        """Have the server's rules act on up to 1,000 CloudEvents. Give each a time, so that a repeat has its stamp."""
        batch = [events] if isinstance(events, Mapping) else events
        body = Codec(list).encode([dict(event) for event in batch])
        return await self._api.retrying(lambda: self._api.once("POST", "/v1/ingest", body, wire.IngestResult))

    async def operation(self, id: str) -> wire.Operation:
        """Read the progress of a cancel-all or an erase-all."""
        return await self._api.read("/v1/operation", {"id": id}, wire.Operation)

    async def actions(
        self,
        *,
        kind: str | None = None,
        state: wire.State | Sequence[wire.State] | None = None,
        tag: str | None = None,
        tenant: str | None = None,
        key_prefix: str | None = None,
        due_from: datetime | str | None = None,
        due_to: datetime | str | None = None,
        tz: str | None = None,
        error: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[wire.Action, None]:
        """List the actions that pass every filter, through all pages. `limit` is the size of a page.

        `due_from` and `due_to` may be "now", or with `tz` a day such as "today" or "tomorrow 12:00".
        """
        states = state if state is None or isinstance(state, str) else ",".join(state)
        query = dict(kind=kind, state=states, tag=tag, tenant=tenant, key_prefix=key_prefix, error=error, limit=limit)
        due = dict(due_from=due_from, due_to=due_to, tz=tz)
        async for page in self._pages("/v1/actions", {**query, **due}, wire.Page):
            for action in page.actions:
                yield action

    async def errors(
        self,
        *,
        kind: str | None = None,
        state: wire.State | Sequence[wire.State] | None = None,
        tag: str | None = None,
        tenant: str | None = None,
        key_prefix: str | None = None,
        due_from: datetime | str | None = None,
        due_to: datetime | str | None = None,
        tz: str | None = None,
    ) -> wire.ErrorGroups:
        """Count actions by their last error. Give a group's id to `actions` as `error` to list them."""
        states = state if state is None or isinstance(state, str) else ",".join(state)
        query: dict[str, object] = dict(kind=kind, state=states, tag=tag, tenant=tenant, key_prefix=key_prefix)
        query.update(due_from=due_from, due_to=due_to, tz=tz)
        return await self._api.read("/v1/errors", query, wire.ErrorGroups)

    async def find_keys(self, key: str, *, kind: str | None = None) -> wire.FoundKeys:
        """Find the kinds that have anything on record under exactly this key."""
        return await self._api.read("/v1/keys", {"key": key, "kind": kind}, wire.FoundKeys)

    async def series(
        self,
        *,
        kind: str | None = None,
        state: wire.SeriesState | None = None,
        tag: str | None = None,
        tenant: str | None = None,
        key_prefix: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[wire.Series, None]:
        """List the series that pass every filter, through all pages. `limit` is the size of a page."""
        query = dict(kind=kind, state=state, tag=tag, tenant=tenant, key_prefix=key_prefix, limit=limit)
        async for page in self._pages("/v1/series", {**query}, wire.SeriesPage):
            for series in page.series:
                yield series

    async def _pages(self, path: str, query: dict[str, object], answer: type[Page]) -> AsyncGenerator[Page, None]:
        async def read() -> Page:
            page = await self._api.once("GET", path, to_wire(query), answer)
            # Such a page may lack entries, and an iterator has no other way to say so.
            if page.catching_up:
                raise APIError(503, "the server's index is still catching up", "unavailable")
            return page

        while True:
            page = await self._api.retrying(read)
            yield page
            if not page.next_cursor:
                return
            query["cursor"] = page.next_cursor

    def events(
        self, *, kind: str | None = None, key: str | None = None, cursor: str | None = None
    ) -> AsyncGenerator[wire.StreamEvent, None]:
        """Follow events from the first read, from an event's `cursor`, or from "start". It reconnects by itself."""
        return _events.follow(self._api, kind, key, cursor)

    def export(self, *, kind: str | None = None) -> AsyncGenerator[bytes, None]:
        """Read the lines that `unless export` writes. It raises an error unless they are whole."""
        return _export.lines(self._api, kind)

    async def import_rows(
        self, rows: Sequence[bytes], *, exported_at: datetime | str, backfill: bool = False
    ) -> list[wire.ImportOutcome]:
        """Take back up to 1,000 of an export's actions and series, in its order. Its first line has `exported_at`."""
        body = dict(exported_at=exported_at, backfill=backfill, items=[msgspec.Raw(row) for row in rows])
        return (await self._api.command("/v1/import", body, wire.ImportResult, repeatable=True)).results

    async def preview(
        self,
        *,
        cron: str | None = None,
        rrule: str | None = None,
        every: Duration | None = None,
        tz: str | None = None,
        at: datetime | None = None,
        until: datetime | None = None,
        count: int | None = None,
    ) -> list[Time]:
        """Give the times at which a series would fire."""
        body = dict(cron=cron, rrule=rrule, every=every, tz=tz, at=at, until=until, count=count)
        return (await self._api.read("/v1/preview", body, wire.PreviewResult, "POST")).times

    async def stats(self) -> wire.Stats:
        """Read each kind's counts and backlog."""
        return await self._api.read("/v1/stats", {}, wire.Stats)

    async def stats_history(self, *, kind: str | None = None) -> wire.History:
        """Read the last hour's completions, failures and backlog, of one kind or of all."""
        return await self._api.read("/v1/stats/history", {} if kind is None else {"kind": kind}, wire.History)

    def backup(self, *, final: bool = False, wait: Duration | None = None) -> AsyncGenerator[bytes, None]:
        """Read the file that `unless backup` writes, in pieces. It raises an error unless the file is whole."""
        return _backup.chunks(self._api, {"final": final, "wait": wait})

    async def pause_cleaning(self, duration: Duration) -> wire.CleaningPauseResult:
        """Remove nothing from the log for that long, as during a backup. Zero resumes."""
        return await self._api.command("/v1/cleaning/pause", {"for": duration}, wire.CleaningPauseResult)

    async def require_encryption(self, required: bool) -> wire.EncryptionResult:
        """Say whether a process with no encryption keys is refused when it would store a payload."""
        return await self._api.command("/v1/encryption", {"required": required}, wire.EncryptionResult)

    async def outbox_rows(self) -> AsyncGenerator[wire.OutboxRow, None]:
        """List the rows of the server's outbox that are parked or wait for a retry, through all pages."""
        query: dict[str, object] = {}
        while True:
            page = await self._api.read("/v1/outbox", query, wire.OutboxPage)
            for row in page.rows:
                yield row
            if not page.next_cursor:
                return
            query["cursor"] = page.next_cursor

    async def discard_outbox_row(self, row: int) -> wire.DiscardResult:
        """Delete a row that `outbox_rows` lists, without sending it."""
        return await self._api.command("/v1/outbox/discard", {"row": row}, wire.DiscardResult)

    async def repair(self) -> wire.Status:
        """Start a rebuild of the timers and queues from the log."""
        return await self._api.command("/v1/repair", {}, wire.Status)

    async def health(self) -> wire.Status:
        """Ask once whether the server is well. Trouble raises an `APIError` with the causes."""
        return await self._api.once("GET", "/healthz", {}, wire.Status)
