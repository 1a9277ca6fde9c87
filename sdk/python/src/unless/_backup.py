"""Downloads a backup."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from ._api import API
from ._values import to_wire
from .errors import UnreachableError

_SILENCE = 120  # The server may wait a minute for a shard's leader.


async def chunks(api: API, options: Mapping[str, Any]) -> AsyncGenerator[bytes, None]:
    try:
        response = await api.open("POST", "/v1/backup", to_wire(options), _SILENCE)
        async with aclosing(api.transport.chunks(response)) as received:
            async for chunk in received:
                yield chunk
    except httpx.RequestError as error:
        # The server breaks the connection if the backup fails.
        raise UnreachableError(f"the backup is cut short, and the server's log may say why: {error!r}") from error
