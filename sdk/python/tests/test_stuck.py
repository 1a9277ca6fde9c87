"""Handlers that block their event loop, ignore their stop, or never end."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import pytest
from harness import PATIENCE, Proxy, Server, connect, reaches, running

from unless import Abandoned, Job, Kind, Unless, WorkerError, _supervisor

LEASE = 1.0


@pytest.fixture(scope="module")
def server(binary: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    folder = tmp_path_factory.mktemp("stuck")
    kinds = "".join(f"[kinds.stuck-{n}]\npull = true\n" for n in range(24))
    timed = "".join(f'[kinds.timed-{flavor}]\npull = true\ntimeout = "200ms"\n' for flavor in ("sync", "async"))
    (folder / "unless.toml").write_text(kinds + timed)
    server = Server(binary, folder / "data", "--lease", f"{LEASE}s", "--config", str(folder / "unless.toml"))
    yield server
    server.kill()


_names = (f"stuck-{n}" for n in range(24))


@pytest.fixture
def kind(client: Unless) -> Kind[Any]:
    return client.kind(next(_names))


@pytest.fixture
def release() -> Iterator[threading.Event]:
    event = threading.Event()
    yield event
    event.set()


class Heard:
    """An error hook."""

    def __init__(self) -> None:
        self._errors: queue.Queue[BaseException] = queue.Queue()

    def __call__(self, error: BaseException, job: Job[Any] | None) -> None:
        self._errors.put(error)

    def until(self, words: str) -> BaseException:
        while words not in str(error := self._errors.get(timeout=PATIENCE)):
            pass
        return error


def deaf(flavor: str, release: threading.Event) -> Callable[[Job[Any]], Any]:
    """Make a handler that ignores its stop, if the job's key begins with "hung"."""

    def hang_in_a_thread(job: Job[Any]) -> None:
        if job.key.startswith("hung"):
            release.wait()

    async def hang_in_a_task(job: Job[Any]) -> None:
        while job.key.startswith("hung") and not release.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.02)

    return hang_in_a_thread if flavor == "sync" else hang_in_a_task


only_async = pytest.mark.parametrize("flavor", ["async"])


@only_async
def test_a_blocked_loop_costs_no_lease(client: Unless, kind: Kind[Any], release: threading.Event) -> None:
    began = threading.Event()

    async def compute(job: Job[Any]) -> None:
        began.set()
        while not release.is_set():
            pass

    with running(kind, compute):
        kind.schedule("computes", after="0s")
        assert began.wait(PATIENCE)
        kind.schedule("meanwhile", after="0s")
        time.sleep(2.5 * LEASE)
        release.set()
        for key in ("computes", "meanwhile"):
            reaches(client, kind.name, key, "completed")
            assert kind.timeline(key).actions[0].attempt == 1


@only_async
def test_a_claim_that_is_answered_during_a_block(
    client: Unless, kind: Kind[Any], proxy: Proxy, proxied: Kind[Any], release: threading.Event
) -> None:
    claiming = threading.Event()
    loops: queue.Queue[asyncio.AbstractEventLoop] = queue.Queue()

    async def handle(job: Job[Any]) -> None:
        proxy.delay["/v1/claim"] = claiming.set
        loops.put(asyncio.get_running_loop())

    with running(proxied, handle, concurrency=1):
        kind.schedule("first", after="0s")
        loop = loops.get(timeout=PATIENCE)
        assert claiming.wait(PATIENCE)
        loop.call_soon_threadsafe(release.wait, PATIENCE)
        kind.schedule("k", after="0s")
        reaches(client, kind.name, "k", "started")
        time.sleep(2.5 * LEASE)
        release.set()
        reaches(client, kind.name, "k", "completed")
        assert kind.timeline("k").actions[0].attempt == 1


@only_async
def test_a_stop_reaches_a_handler_that_blocks_the_loop(client: Unless, kind: Kind[Any]) -> None:
    stops: queue.Queue[bool] = queue.Queue()

    async def block(job: Job[Any]) -> None:
        stops.put(job.stop.is_set())
        stops.put(job.stop.wait(PATIENCE))
        job.raise_if_stopped()

    with running(kind, block):
        kind.schedule("k", after="0s")
        assert not stops.get(timeout=PATIENCE)
        kind.cancel("k", force=True)
        assert stops.get(timeout=PATIENCE)
        reaches(client, kind.name, "k", "aborted")


@only_async
def test_a_loop_that_is_blocked_for_good_gives_its_jobs_back(
    client: Unless, kind: Kind[Any], release: threading.Event
) -> None:
    heard = Heard()

    async def block_for_good(job: Job[Any]) -> None:
        release.wait(PATIENCE)

    with running(kind, block_for_good, max_blocked=0.5, abandon_after=0.1, on_error=heard):
        kind.schedule("k", after="0s")
        assert "block_for_good" in heard.until("its jobs are stopped").__notes__[0]
        assert "a blocked event loop" in str(reaches(client, kind.name, "k", "retrying").error)
        release.set()


def test_handlers_that_outlast_a_timeout_are_given_up(
    flavor: str, client: Unless, release: threading.Event, caplog: pytest.LogCaptureFixture
) -> None:
    kind = client.kind(f"timed-{flavor}")
    heard = Heard()
    with running(kind, deaf(flavor, release), concurrency=2, abandon_after=0.1, on_error=heard):
        for key in ("hung-1", "hung-2"):
            kind.schedule(key, after="0s")
            reaches(client, kind.name, key, "started")
        kind.schedule("next", after="0s")
        reaches(client, kind.name, "next", "completed")
        assert isinstance(heard.until("is given up"), Abandoned)
        assert "is given up" in str(reaches(client, kind.name, "hung-1", "retrying").error)
    assert "in hang_in_a_" in caplog.text


def test_with_no_timeout_full_slots_are_reported_and_a_cancel_frees_them(
    flavor: str, client: Unless, kind: Kind[Any], release: threading.Event, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_supervisor, "_REPORT_FULL_AFTER", 0.1)
    heard = Heard()
    with running(kind, deaf(flavor, release), concurrency=1, abandon_after=0.1, on_error=heard):
        kind.schedule("hung", after="0s")
        while "in hang_in_a_" not in str(getattr(heard.until("every slot"), "__notes__", "")):
            pass
        kind.schedule("next", after="0s")
        kind.cancel("hung", force=True)
        reaches(client, kind.name, "hung", "aborted")
        reaches(client, kind.name, "next", "completed")


def test_too_many_stuck_handlers_end_the_worker(
    flavor: str, client: Unless, kind: Kind[Any], release: threading.Event
) -> None:
    began: queue.Queue[Job[Any]] = queue.Queue()
    hang = deaf(flavor, release)

    def handle(job: Job[Any]) -> Any:
        began.put(job)
        return hang(job)

    with running(kind, handle, abandon_after=0.1, max_abandoned=1) as run:
        for key in ("hung-1", "hung-2"):
            kind.schedule(key, after="0s")
            began.get(timeout=PATIENCE)
            kind.cancel(key, force=True)
            reaches(client, kind.name, key, "aborted")
        with pytest.raises(WorkerError, match=r"2 handlers .* max_abandoned"):
            run.result(PATIENCE)


def test_a_lease_is_not_judged_by_the_workers_clock(server: Server, proxy: Proxy) -> None:
    """The proxy's answers to a claim lie a century back, as after a jump of the server's clock."""
    proxy.swap[b'"lease_until":"20'] = b'"lease_until":"19'
    stopped: queue.Queue[bool] = queue.Queue()
    with closing(connect("sync", proxy.url)) as client:
        kind = client.kind(next(_names))
        with running(kind, lambda job: stopped.put(job.stop.wait(0.5))):
            kind.schedule("k", after="0s")
            assert not stopped.get(timeout=PATIENCE)
            assert kind.wait_for("k", timeout=PATIENCE).done
        assert kind.timeline("k").actions[0].attempt == 1
