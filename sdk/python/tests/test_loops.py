"""One async client on several event loops."""

import asyncio
import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

from harness import TOKEN, Server

from unless import AsyncUnless


def test_one_client_serves_loops_in_turn_and_at_once(server: Server) -> None:
    client = AsyncUnless(server.url, token=TOKEN, retry_for=0)
    kind = client.kind("loops")

    async def use(name: object) -> None:
        results = await asyncio.gather(*(kind.schedule(f"{name}-{n}", after="1h") for n in range(3)))
        assert {result.outcome for result in results} == {"scheduled"}

    async def use_and_close(name: str) -> None:
        async with client:
            await use(name)

    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        asyncio.run(use("first"))
        asyncio.run(use("second"))
        asyncio.run(use_and_close("third"))
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda n: asyncio.run(use(n)), range(6)))
        asyncio.run(use_and_close("last"))
        gc.collect()
    assert [str(warning.message) for warning in caught] == []
