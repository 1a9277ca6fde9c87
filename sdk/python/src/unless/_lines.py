"""Reads an answer that comes line by line."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ._api import API, Fields

_SILENCE = 45  # The server sends an empty line every 15 s.


async def read_lines(api: API, method: str, path: str, fields: Fields) -> AsyncGenerator[bytes, None]:
    """Yield the whole lines that are not empty, without their line breaks."""
    rest = b""
    response = await api.open(method, path, fields, _SILENCE)
    async with aclosing(api.transport.chunks(response)) as chunks:
        async for chunk in chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            for line in filter(None, whole):
                yield line
