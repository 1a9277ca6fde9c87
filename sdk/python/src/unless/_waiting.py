"""Waits for an action across long polls."""

import math
import time
from datetime import timedelta

from . import wire
from ._api import API, Backoff, is_transient
from ._values import to_wire
from .errors import UnlessError

_LONGEST_POLL = 25  # Seconds that ordinary proxies allow.


async def wait_for(api: API, kind: str, key: str, id: str | None, timeout: float | None) -> wire.AwaitResult:
    """Ask until the action is done or the time is up. Once the server has answered, it may be away for any time."""
    if timeout is not None and not timeout >= 0:
        raise ValueError("timeout must be a number of seconds, and not negative")
    began = time.monotonic()
    deadline = began + (math.inf if timeout is None else timeout)

    async def ask(longest: float, give_up_at: float) -> wire.AwaitResult:
        backoff = Backoff()
        while True:
            wait = min(_until(deadline), longest)
            query = to_wire({"kind": kind, "key": key, "id": id, "wait": timedelta(seconds=wait)})
            try:
                return await api.long_poll("/v1/await", query, wire.AwaitResult, wait)
            except UnlessError as error:
                if not is_transient(error) or not _until(give_up_at):
                    raise
                await api.transport.sleep(min(backoff.after(error), _until(give_up_at)))

    result = await ask(0, min(deadline, began + api.settings.retry_for))
    while not result.done and _until(deadline):
        # Or an occurrence that ends between two requests would be passed over for the next.
        if result.action and result.action.series_id:
            id = result.action.id
        result = await ask(_LONGEST_POLL, deadline)
    return result


def _until(moment: float) -> float:
    return max(moment - time.monotonic(), 0)
