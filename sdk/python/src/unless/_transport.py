"""The only code that differs between the async client and the blocking one.

All other logic is written once, as coroutines. Over a `BlockingTransport` they never suspend, so
`complete` runs them on the caller's thread, with no event loop.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import httpx

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7420"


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

    def for_httpx(self) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        return {"base_url": self.url, "headers": headers, "verify": self.verify or True}


class Transport(Protocol):
    @property
    def http(self) -> httpx.Client | httpx.AsyncClient: ...
    async def open(self, request: httpx.Request) -> httpx.Response: ...
    def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...
    async def sleep(self, seconds: float) -> None: ...
    async def close(self) -> None: ...


class AsyncTransport:
    def __init__(self, settings: Settings) -> None:
        self.http = httpx.AsyncClient(**settings.for_httpx())

    async def open(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in response.aiter_bytes():
                yield chunk
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self.http.aclose()


class BlockingTransport:
    def __init__(self, settings: Settings) -> None:
        self.http = httpx.Client(**settings.for_httpx())

    async def open(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            for chunk in response.iter_bytes():
                yield chunk
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self.http.close()


def complete(call: Awaitable[T]) -> T:
    """Run a call whose only I/O is on a `BlockingTransport`."""
    try:
        next(call.__await__())
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("a blocking call tried to suspend")
