"""Waiting for an action, across long polls."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE, TOKEN, Server, connect

from unless import APIError, AsyncUnless, Kind, _waiting


def test_the_wait_ends_at_its_timeout_or_an_erase(kind: Kind[Any]) -> None:
    kind.schedule("a", after="1h")
    result = kind.wait_for("a", timeout=0.05)
    assert not result.done
    assert result.action
    assert result.action.state == "waiting"
    with pytest.raises(ValueError, match="timeout"):
        kind.wait_for("a", timeout=-1)
    kind.erase("a")
    with pytest.raises(APIError, match="erased"):
        kind.wait_for("a")


def test_the_wait_outlasts_its_polls_and_a_restart(
    binary: str, flavor: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_waiting, "_LONGEST_POLL", 0.01)
    server = Server(binary, tmp_path)
    try:
        with closing(connect(flavor, server.url)) as client, ThreadPoolExecutor(1) as pool:
            kind = client.kind("hold")
            waiting = pool.submit(kind.wait_for, "a", id="mine", timeout=PATIENCE)
            server.kill()
            server.start()
            kind.schedule("a", after="1h", id="mine")
            kind.cancel("a")
            action = waiting.result().action
            assert action
            assert action.state == "cancelled"
    finally:
        server.kill()


def test_many_waits_hold_up_no_command(server: Server) -> None:
    async def main() -> None:
        async with AsyncUnless(server.url, token=TOKEN, timeout=10, retry_for=0) as client:
            kind = client.kind("crowd")
            await kind.schedule("a", after="1h")
            waits = [asyncio.create_task(kind.wait_for("a")) for _ in range(110)]
            # Its timeout lets the others begin to wait.
            await kind.wait_for("a", timeout=1)
            await kind.cancel("a")
            assert all(result.done for result in await asyncio.gather(*waits))

    asyncio.run(main())
