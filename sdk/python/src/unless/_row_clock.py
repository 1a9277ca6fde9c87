"""The stamps of rows. They are by the server's clock, like all others, but cannot wait for a server that is down."""

import asyncio
import threading
import time
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta

from ._api import API, log
from ._drivers import Query
from ._stamps import Call
from ._transport import complete
from ._values import MICROSECOND
from .errors import UnlessError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_WAIT = 0.25
_FIRST_WAIT = 1.0  # With no reading to go by, an answer is worth more.
_REST = 20  # After a failure, the server is left alone this many times as long as it was waited for.
_MAX_REST = 20.0
_WARN_EVERY = 60

_DATABASE_TIME = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)"


def unix_microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // MICROSECOND


class RowClock:
    """Asks the server once for each row, which keeps commands in order across processes, and else estimates."""

    def __init__(self, api: API, blocking: bool) -> None:
        self._api = api
        self._blocking = blocking
        self._rest_until = 0.0
        self._warned_at = float("-inf")

    async def stamp(self, query: Query) -> datetime:
        stamper = self._api.stamper()
        with stamper.call(1) as call:
            await self._ask(call)
            if not call.stamps:
                # This also stamps the calls that began earlier and still wait, so that they stay earlier.
                question = stamper.ask()
                stamper.answer(question, await self._estimate(query))
        return call.stamps[0]

    async def _ask(self, call: Call) -> None:
        reading = self._api.last_reading
        if reading and reading.fake:
            wait = self._api.settings.timeout  # Nothing else can tell the time on a fake clock.
        elif time.monotonic() < self._rest_until:
            return
        else:
            wait = _WAIT if reading else _FIRST_WAIT
        try:
            await self._read_within(call, wait)
        except (UnlessError, TimeoutError) as error:
            now = time.monotonic()
            self._rest_until = now + min(_REST * (now - call.began), _MAX_REST)
            if now - self._warned_at > _WARN_EVERY:
                self._warned_at = now
                log.warning("rows get estimated stamps, as the server's clock cannot be read: %r", error)

    async def _read_within(self, call: Call, wait: float) -> None:
        if not self._blocking:
            async with asyncio.timeout(wait):
                return await self._api.read_clock(call)

        # No timeout of a blocking request covers the lookup of a name, or the request as a whole.
        done: Future[None] = Future()

        def read() -> None:
            try:
                done.set_result(complete(self._api.read_clock(call)))
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=read, name="unless-clock", daemon=True).start()
        done.result(wait)

    async def _estimate(self, query: Query) -> datetime:
        reading = self._api.last_reading
        if reading is None:
            # The local clock may be far off. The database's is at least the same for every writer.
            return _EPOCH + int(await query(_DATABASE_TIME, {})) * MICROSECOND
        # A monotonic clock would leave out the time for which the machine was suspended.
        return reading.now + timedelta(seconds=0 if reading.fake else time.time() - reading.local_time)
