"""Follows the server-sent events, and resumes after a break."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
import msgspec

from . import wire
from ._answers import decode
from ._api import API, Backoff, is_transient, log
from ._values import to_wire
from .errors import APIError

_SILENCE = 45  # The server sends a cursor every 15 s.


async def follow(
    api: API, kind: str | None, key: str | None, cursor: str | None
) -> AsyncGenerator[wire.StreamEvent, None]:
    backoff = Backoff()
    while True:
        try:
            response = await api.open(
                "GET", "/v1/events", to_wire({"kind": kind, "key": key, "cursor": cursor}), _SILENCE
            )
            # The split is on bytes, because httpx also ends a line at characters that a key may hold.
            rest = b""
            async with aclosing(api.transport.chunks(response)) as chunks:
                async for chunk in chunks:
                    *messages, rest = (rest + chunk).split(b"\n\n")
                    for message in messages:
                        fields = dict(line.partition(b":")[::2] for line in message.split(b"\n"))
                        cursor, backoff = fields.get(b"id", b"").strip().decode() or cursor, Backoff()
                        if data := fields.get(b"data"):
                            yield msgspec.structs.replace(decode(data, wire.StreamEvent), cursor=cursor)
            raise httpx.ReadError("the server ended the stream")
        except (httpx.RequestError, APIError) as error:
            if not is_transient(error):
                raise
            log.warning("the event stream broke, and will resume: %s", error)
            await api.transport.sleep(backoff.after(error))
