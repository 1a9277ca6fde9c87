"""Reads an export. Its lines stay bytes, so that no payload's number is rounded."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
import msgspec

from ._api import API
from ._values import to_wire
from .errors import UnreachableError

_SILENCE = 45  # The server sends an empty line every 15 s.


class _Line(msgspec.Struct):
    type: str
    detail: str = ""


async def lines(api: API, kind: str | None) -> AsyncGenerator[bytes, None]:
    last, rest = _Line(""), b""
    try:
        response = await api.open("GET", "/v1/export", to_wire({"kind": kind}), _SILENCE)
        async with aclosing(api.transport.chunks(response)) as chunks:
            async for chunk in chunks:
                *whole, rest = (rest + chunk).split(b"\n")
                for line in filter(None, whole):
                    last = msgspec.json.decode(line, type=_Line)
                    yield line + b"\n"
    except (httpx.RequestError, msgspec.DecodeError) as error:
        raise UnreachableError(f"the export is cut short: {error!r}") from error
    if last.type != "end":
        raise UnreachableError(f"the export is cut short: {last.detail or 'its last line is missing'}")
