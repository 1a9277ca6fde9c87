"""Requests: their stamps, their errors, and when they are repeated."""

import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeVar

import httpx
import msgspec

from . import wire
from ._answers import decode
from ._fork import PerProcess
from ._stamps import Call, Question, Reading, Stamper
from ._transport import Settings, Transport
from ._values import to_wire
from .errors import APIError, UnknownOutcomeError, UnlessError, UnreachableError

T = TypeVar("T")

Fields = Mapping[str, Any] | msgspec.Raw
"""A query, or a body, which may be JSON already."""

log = logging.getLogger("unless")

_CONNECT_TIMEOUT = 10
_LONGEST_WAIT = 60  # The longest that the server takes for a command that is to wait, or for an import.
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Backoff:
    """Waits that double up to 5 s, and are never shorter than a Retry-After."""

    def __init__(self) -> None:
        self._limit = 0.05

    def after(self, error: Exception) -> float:
        self._limit = min(self._limit * 2, 5)
        return max(
            random.uniform(self._limit / 2, self._limit), error.retry_after if isinstance(error, APIError) else 0
        )


def is_transient(error: Exception) -> bool:
    return not isinstance(error, APIError) or error.status in (408, 429, 500, 502, 503, 504)


def _may_have_landed(error: Exception) -> bool:
    if isinstance(error, APIError):
        return error.status >= 500 and error.code not in ("unavailable", "storage_full")
    return not isinstance(error.__cause__, _NOT_SENT)


def _retry_after(headers: httpx.Headers) -> float:
    value = headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    with suppress(ValueError, TypeError):
        # The answer's own date comes first, because the local clock may be wrong.
        now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(UTC)
        return max((parsedate_to_datetime(value) - now).total_seconds(), 0)
    return 0


@contextmanager
def expecting_answer(path: str) -> Iterator[None]:
    try:
        yield
    except (httpx.RequestError, msgspec.DecodeError) as error:
        raise UnreachableError(f"no usable answer to {path}: {error!r}") from error


class API:
    def __init__(self, settings: Settings, transport: Transport) -> None:
        self.settings = settings
        self.transport = transport
        self._stamper = PerProcess(Stamper)
        self.last_reading: Reading | None = None

    def stamper(self) -> Stamper:
        return self._stamper.get()

    async def open(
        self,
        method: str,
        path: str,
        fields: Fields,
        timeout: float,
        on_send: Callable[[], None] = lambda: None,
    ) -> httpx.Response:
        """Send one request, and return its successful answer unread."""
        build = self.transport.http.build_request
        # A connection that is not made is tried again, so its wait must be well within `retry_for`.
        limits = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT))
        if method == "GET" and isinstance(fields, Mapping):
            request = build(method, path, params=fields, timeout=limits)
        else:
            request = build(method, path, content=msgspec.json.encode(fields), timeout=limits)
        response = await self.transport.open(request, on_send)
        if response.is_success:
            return response
        wait = _retry_after(response.headers)
        try:
            problem = decode(await self._read(response), wire.Problem)
        except msgspec.DecodeError:
            raise APIError(response.status_code, response.reason_phrase, retry_after=wait) from None
        raise APIError(response.status_code, problem.detail, problem.code, problem.field, wait)

    async def _read(self, response: httpx.Response) -> bytes:
        return b"".join([chunk async for chunk in self.transport.chunks(response)])

    async def once(self, method: str, path: str, fields: Fields, answer: type[T], timeout: float | None = None) -> T:
        timeout = timeout or self.settings.timeout
        with expecting_answer(path):
            async with self.transport.turn(timeout):
                response = await self.open(method, path, fields, timeout)
                return decode(await self._read(response), answer)

    async def long_poll(self, path: str, query: Mapping[str, Any], answer: type[T], wait: float) -> T:
        """Make one request that waits. It takes no turn, so that many of them hold up no command."""
        with expecting_answer(path):
            response = await self.open("GET", path, query, wait + self.settings.timeout)
            return decode(await self._read(response), answer)

    async def _pause(self, backoff: Backoff, error: UnlessError, began: float) -> bool:
        """Wait before another try, or report that there is to be none."""
        wait = backoff.after(error)
        if not is_transient(error) or time.monotonic() + wait > began + self.settings.retry_for:
            return False
        await self.transport.sleep(wait)
        return True

    async def read(
        self, path: str, fields: Mapping[str, object], answer: type[T], method: Literal["GET", "POST"] = "GET"
    ) -> T:
        return await self.retrying(lambda: self.once(method, path, to_wire(fields), answer))

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat something that changes nothing, for as long as it fails in a way that may pass."""
        backoff, began = Backoff(), time.monotonic()
        while True:
            try:
                return await attempt()
            except UnlessError as error:
                if not await self._pause(backoff, error, began):
                    raise

    async def command(self, path: str, fields: Mapping[str, object], answer: type[T], *, repeatable: bool = False) -> T:
        body = to_wire(fields)
        timeout = self.settings.timeout + (_LONGEST_WAIT if body.get("wait") or path == "/v1/import" else 0)
        return await self.sending(path, body, lambda: self.once("POST", path, body, answer, timeout), repeatable)

    async def sending(
        self, path: str, body: Mapping[str, Any], attempt: Callable[[], Awaitable[T]], repeatable: bool = False
    ) -> T:
        """Send a command. Once it may have landed, it is sent again only if it is repeatable."""
        backoff, began, in_doubt = Backoff(), time.monotonic(), False
        while True:
            try:
                return await attempt()
            except UnlessError as error:
                in_doubt = in_doubt or _may_have_landed(error)
                if (repeatable or not in_doubt) and await self._pause(backoff, error, began):
                    continue
                if in_doubt:
                    message = f"{path} may have been recorded: {error}"
                    raise UnknownOutcomeError(message, body.get("id"), body.get("issued_at")) from error
                raise

    async def stamped(self, path: str, fields: Mapping[str, object], answer: type[T]) -> T:
        """Send a command whose stamp makes it safe to repeat."""
        body = to_wire(fields)
        await self.stamp([body])
        return await self.command(path, body, answer, repeatable=True)

    async def stamp(self, bodies: list[dict[str, Any]]) -> None:
        """Stamp the commands that have no stamp with the time of this call, by the server's clock."""
        unstamped = [body for body in bodies if "issued_at" not in body]
        if not unstamped:
            return
        backoff = Backoff()
        with self.stamper().call(len(unstamped)) as call:
            while not call.stamps:
                try:
                    await self.read_clock(call)
                except UnlessError as error:
                    if not call.stamps and not await self._pause(backoff, error, call.began):
                        raise
        for body, stamp in zip(unstamped, call.stamps, strict=True):
            body.update(to_wire({"issued_at": stamp}))

    async def read_clock(self, call: Call) -> None:
        """Ask once for the time, and stamp the calls that are waiting."""
        path = "/v1/time"
        stamper = self.stamper()
        question: Question = stamper.ask()

        def on_send() -> None:
            nonlocal question
            question = stamper.ask()

        with expecting_answer(path):
            async with self.transport.turn(self.settings.timeout):
                if call.stamps:
                    return  # Another call's reading came while this one waited.
                response = await self.open("GET", path, {}, self.settings.timeout, on_send)
                answer = decode(await self._read(response), wire.TimeResult)
                self.last_reading = Reading(answer.now, time.time(), answer.fake is True)
                if answer.stamp:
                    stamper.answer_on_fake_time(question, answer.stamp, answer.resets or 0)
                else:
                    stamper.answer(question, answer.now)
