import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE, ROOT
from postgres import running, select
from psycopg import connect

from unless import APIError, Job, Unless
from unless.testing import HandlerError, TestServer

START = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module", autouse=True)
def _program(binary: str) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNLESS_BIN", binary)
        yield


@pytest.fixture(scope="module")
def shared() -> Iterator[TestServer]:
    with TestServer(pull=["job"]) as server:
        yield server


@pytest.fixture
def fake(shared: TestServer) -> TestServer:
    shared.reset()
    return shared


def test_the_readme_runs_under_pytest(tmp_path: Path) -> None:
    section = (ROOT / "sdk/python/README.md").read_text().partition("## Tests on fake time")[2]
    (tmp_path / "test_trial.py").write_text(re.findall(r"```py\n(.*?)```", section, re.DOTALL)[0])
    (tmp_path / "test_unused.py").write_text("import sys\ndef test(): assert 'unless' not in sys.modules")
    for name in ["test_trial.py", "test_unused.py"]:
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_unless", "-p", "no:cacheprovider", name]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE)


def test_each_job_runs_once_at_its_own_time(fake: TestServer) -> None:
    kind, ran = fake.client.kind("job", int), []

    def handle(job: Job[int]) -> None:
        ran.append(fake.now() - START)
        if job.payload:
            kind.schedule("k", job.payload - 1, after="1d")

    kind.schedule("k", 2, after="0s")
    fake.work(kind.worker(handle, concurrency=1))
    fake.advance(to=START + timedelta(days=2))
    assert ran == [timedelta(days=days) for days in range(3)]


def test_commands_keep_their_order_across_clients_and_resets(fake: TestServer) -> None:
    with Unless(fake.url) as client:
        mine, other = fake.client.kind("job"), client.kind("job")
        for _ in range(2):
            mine.schedule_many([{"key": str(n), "payload": n, "after": "1h"} for n in range(50)])
            assert other.cancel("49").outcome == "cancelled"
            again = mine.schedule("49", 1, after="1h")
            assert again.outcome == "scheduled"
            assert again.action
            assert again.action.due_at == START + timedelta(hours=1)
            fake.advance("30s")
            other.cancel("0")
            fake.reset()


def test_a_failure_is_raised_unless_it_is_allowed(fake: TestServer) -> None:
    def handle(job: Job[Any]) -> None:
        if job.action.attempt == 1:
            raise KeyError("card")

    kind = fake.client.kind("job")
    fake.work(kind.worker(handle))
    kind.schedule("a", None, after="1h")
    with pytest.raises(HandlerError, match=r"job 'a', attempt 1 at 2030-01-01T13:00:00\+00:00: KeyError: 'card'"):
        fake.advance("2h")
    kind.schedule("b", None, after="1h")
    assert [failure.key for failure in fake.advance("2h", allow_failures=True).failures] == ["b"]
    assert kind.timeline("b").actions[0].state == "completed"


def test_what_could_never_run_is_not_passed_over(fake: TestServer) -> None:
    with pytest.raises(RuntimeError, match="outbox_url"):
        fake.client.kind("job").schedule("k", None, after="1h", tx="default")
    fake.client.kind("jbo").schedule("k", None, after="1h")
    with pytest.warns(UserWarning, match="due actions of jbo have not run"):
        fake.advance("1h")


def test_a_blocked_handler_is_named_and_spoils_no_later_test(fake: TestServer) -> None:
    kind, started = fake.client.kind("job"), threading.Event()

    def block(job: Job[Any]) -> None:
        started.set()
        job.stop.wait(PATIENCE)

    fake.work(kind.worker(block))
    kind.schedule("stuck", None, after="0s")
    assert started.wait(PATIENCE)
    with pytest.raises(APIError, match='the key "stuck"'):
        fake.advance("1d", patience="500ms")
    fake.reset()
    assert fake.advance("1d").failures == []
    assert kind.timeline("stuck").actions == []


def test_an_async_handler_runs_on_the_loop_of_the_test(fake: TestServer) -> None:
    async def test() -> None:
        loops = []

        async def handle(_: Job[Any]) -> None:
            loops.append(asyncio.get_running_loop())

        async with fake.async_client() as client:
            kind = client.kind("job")
            await kind.schedule("k", None, after="30d")
            fake.work(kind.worker(handle))
            with pytest.raises(RuntimeError, match="advance_async"):
                fake.advance("30d")
            await fake.advance_async("30d")
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(test())


def test_the_users_variables_do_not_reach_the_server(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("UNLESS_TOKEN", "t" * 32)
    monkeypatch.setenv("UNLESS_OUTBOX_URL", "not a URL")
    with TestServer(start=datetime(2027, 1, 1, tzinfo=UTC)) as server:
        assert server.now().year == 2027


def test_a_server_that_cannot_start_says_why(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    with pytest.raises(RuntimeError, match=r"absent\.toml"):
        TestServer(config=tmp_path / "absent.toml").start()
    monkeypatch.delenv("UNLESS_BIN")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="UNLESS_BIN"):
        TestServer().start()


def test_the_server_ends_when_its_test_is_killed(tmp_path: Path) -> None:
    program = "from unless.testing import *; s = TestServer().start(); print(s.url, flush=True); input()"
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True, env=env) as test:
        assert test.stdout
        port = int(test.stdout.readline().rpartition(":")[2])
        assert list(tmp_path.iterdir())
        test.kill()
    deadline = time.monotonic() + PATIENCE
    while list(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_rows_are_relayed_by_advance_and_removed_by_reset() -> None:
    with running() as postgres, TestServer(pull=["job"], outbox_url=(url := postgres.new_database())) as server:
        with pytest.raises(RuntimeError, match="its own database"):
            TestServer(outbox_url=url).start()
        kind, ran = server.client.kind("job"), []
        server.work(kind.worker(lambda job: ran.append((job.action.key, server.now() - START))))
        with connect(url) as tx, tx.transaction():
            kind.schedule("paid", None, after="30m", tx=tx)
            kind.cancel("paid", tx=tx)
            kind.cancel("unpaid", tx=tx)
            kind.schedule("unpaid", None, after="30m", tx=tx)
        server.advance("30m")
        assert ran == [("unpaid", timedelta(minutes=30))]

        with connect(url) as tx, tx.transaction():
            kind.schedule("bad", None, cron="61 * * * *", tx=tx)
        with pytest.raises(HandlerError, match=r"job 'bad'.*row in the outbox was refused"):
            server.advance("1m")
        server.advance("1m")

        select(url, "INSERT INTO unless_inbox VALUES ('default', 'k', 9e18), ('other', 'k', 9e18)")
        columns = "namespace, format, kind, action_key, command, written_at, parked"
        select(url, f"INSERT INTO unless_outbox ({columns}) VALUES ('default', 3, 'job', 'k', '', 0, true)")
        server.reset()
        left = "SELECT namespace FROM unless_inbox UNION ALL SELECT namespace FROM unless_outbox"
        assert select(url, left) == [("other",)]
