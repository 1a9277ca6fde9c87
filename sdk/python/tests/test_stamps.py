"""A command is stamped at its call, however long it waits to be sent."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

from harness import PATIENCE, TOKEN, Proxy, Server

from unless import AsyncUnless


def test_calls_are_stamped_in_their_order_whichever_reading_comes_first(proxy: Proxy) -> None:
    async def burst() -> None:
        async with AsyncUnless(proxy.url, token=TOKEN) as client:
            kind = client.kind("burst")
            results = await asyncio.gather(*(kind.schedule(str(n), after="1h") for n in range(4)))
        stamps = [result.action.issued_at for result in results if result.action]
        assert len(stamps) == 4
        assert stamps == sorted(set(stamps))

    proxy.lose["/v1/time"] = lambda: None
    asyncio.run(burst())


def test_cancels_that_leave_after_the_fire_time_count_from_their_calls(server: Server) -> None:
    async def burst() -> None:
        async with AsyncUnless(server.url, token=TOKEN) as client, AsyncUnless(server.url, token=TOKEN) as other:
            keys = [str(n) for n in range(300)]
            cancels = [asyncio.create_task(client.kind("late-burst").cancel(key)) for key in keys]
            await asyncio.sleep(0)  # Each call begins, and none has a connection yet.
            called = datetime.now(UTC)
            due = called + timedelta(seconds=1)
            time.sleep(1.1)  # The loop is busy until the fire time has passed.
            await asyncio.wait_for(asyncio.gather(*cancels), PATIENCE)

            # A cancel that was stamped at or after the fire time would not reach these.
            stamp = called - timedelta(minutes=1)
            results = await other.kind("late-burst").schedule_many(
                {"key": key, "at": due, "issued_at": stamp} for key in keys
            )
        assert {getattr(result, "outcome", result) for result in results} == {"cancelled"}

    asyncio.run(burst())
