"""The only code that differs between the async client and the blocking one.

All other logic is written once, as coroutines. Over a `BlockingTransport` they never suspend, so
`complete` runs them on the caller's thread, with no event loop.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar, cast

import httpx

from ._fork import PerProcess
from ._proxies import is_this_machine

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7420"

_CONNECTIONS = 100  # For the async client's requests, apart from those that wait or stream.
_SENDING = "http11.send_request_headers.started"

# Reads that a fork cut into. They are the parent's, and dropping one would close it under a lock of the parent's pool.
_inherited_reads: list[object] = []


@dataclass(frozen=True)
class Settings:
    url: str
    token: str | None = field(repr=False)
    timeout: float
    retry_for: float
    verify: ssl.SSLContext | None

    def __post_init__(self) -> None:
        url = httpx.URL(self.url)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("url must begin with http:// or https://, as in http://127.0.0.1:7420")
        if self.token and not (self.token.isascii() and self.token.isprintable() and self.token == self.token.strip()):
            raise ValueError("token must be printable ASCII, with no space or newline around it")

    def with_certificates(self) -> "Settings":
        """Load the system's certificates now, which is slow, so that several pools can share them."""
        return replace(self, verify=self.verify or httpx.create_ssl_context())

    def for_httpx(self) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        return {
            "base_url": self.url,
            "headers": headers,
            # Calls that wait would otherwise take all the connections. Turns or threads bound the others.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
            # httpx would otherwise ignore SSL_CERT_FILE together with the proxies.
            "verify": self.verify or httpx.create_ssl_context(),
            "trust_env": not is_this_machine(httpx.URL(self.url).host),
        }


class Transport(Protocol):
    @property
    def http(self) -> httpx.Client | httpx.AsyncClient: ...

    def turn(self, timeout: float) -> AbstractAsyncContextManager[None]:
        """Wait until there is room for one more request."""

    async def open(self, request: httpx.Request, on_send: Callable[[], None]) -> httpx.Response:
        """Send a request. `on_send` is called once it has a connection, just before it leaves."""

    def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...
    async def sleep(self, seconds: float) -> None: ...
    async def close(self) -> None: ...


class _Pool:
    """The connections of one event loop, which no other loop can use or close."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.http = httpx.AsyncClient(**options)
        self.turns = asyncio.Semaphore(_CONNECTIONS)
        # A loop has no hook for its end, but `asyncio.run` closes the generators that have begun on it.
        self._life = _open_until_closed(self.http)
        complete(anext(self._life))

    async def close(self) -> None:
        await self._life.aclose()


async def _open_until_closed(http: httpx.AsyncClient) -> AsyncGenerator[None, None]:
    owner = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == owner:
            await http.aclose()


class AsyncTransport:
    def __init__(self, settings: Settings) -> None:
        self._options = settings.for_httpx()
        self._pools: PerProcess[dict[asyncio.AbstractEventLoop, _Pool]] = PerProcess(dict)

    def _pool(self) -> _Pool:
        pools = self._pools.get()
        loop = asyncio.get_running_loop()
        if loop not in pools:
            for other in pools.copy():
                if other.is_closed():
                    pools.pop(other, None)
            pools[loop] = _Pool(self._options)
        return pools[loop]

    @property
    def http(self) -> httpx.AsyncClient:
        return self._pool().http

    @asynccontextmanager
    async def turn(self, timeout: float) -> AsyncIterator[None]:
        # httpx's pool goes through its whole queue for each request, so a burst that waits there takes seconds.
        turns = self._pool().turns
        try:
            async with asyncio.timeout(timeout):
                await turns.acquire()
        except TimeoutError:
            raise httpx.PoolTimeout("no connection became free") from None
        try:
            yield
        finally:
            turns.release()

    async def open(self, request: httpx.Request, on_send: Callable[[], None]) -> httpx.Response:
        async def trace(step: str, _: object) -> None:
            if step == _SENDING:
                on_send()

        request.extensions["trace"] = trace
        return await self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        owner = os.getpid()
        read = response.aiter_bytes()
        try:
            async for chunk in read:
                yield chunk
                _check_owner(owner)
        finally:
            if os.getpid() == owner:
                await response.aclose()
            else:
                _inherited_reads.append(read)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.get().pop(asyncio.get_running_loop(), None):
            await pool.close()


class BlockingTransport:
    def __init__(self, settings: Settings) -> None:
        self._http = PerProcess(lambda: httpx.Client(**settings.for_httpx()))

    @property
    def http(self) -> httpx.Client:
        return self._http.get()

    def turn(self, timeout: float) -> AbstractAsyncContextManager[None]:
        return nullcontext()  # Threads are few enough to have a connection each.

    async def open(self, request: httpx.Request, on_send: Callable[[], None]) -> httpx.Response:
        def trace(step: str, _: object) -> None:
            if step == _SENDING:
                on_send()

        request.extensions["trace"] = trace
        return self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        owner = os.getpid()
        read = response.iter_bytes()
        try:
            for chunk in read:
                yield chunk
                _check_owner(owner)
        finally:
            if os.getpid() == owner:
                response.close()
            else:
                _inherited_reads.append(read)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self.http.close()


def _check_owner(owner: int) -> None:
    if os.getpid() != owner:
        raise httpx.ReadError("the process has forked, and the connection is its parent's")


def complete(call: Awaitable[T]) -> T:
    """Run a call whose only I/O is on a `BlockingTransport`."""
    try:
        next(call.__await__())
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("a blocking call tried to suspend")
