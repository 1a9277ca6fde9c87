"""Reads an export. Its lines stay bytes, so that no payload's number is rounded."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
import msgspec

from ._api import API
from ._lines import read_lines
from ._values import to_wire
from .errors import UnreachableError


class _Line(msgspec.Struct):
    type: str
    detail: str = ""


async def lines(api: API, kind: str | None) -> AsyncGenerator[bytes, None]:
    last = _Line("")
    try:
        async with aclosing(read_lines(api, "GET", "/v1/export", to_wire({"kind": kind}))) as answer:
            async for line in answer:
                last = msgspec.json.decode(line, type=_Line)
                yield line + b"\n"
    except (httpx.RequestError, msgspec.DecodeError) as error:
        raise UnreachableError(f"the export is cut short: {error!r}") from error
    if last.type != "end":
        raise UnreachableError(f"the export is cut short: {last.detail or 'its last line is missing'}")
