import queue
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE, Proxy, Server, Working, connect, reaches

from unless import APIError, Job, Kind, Permanent, Snooze, Unless


def test_results(client: Unless, kind: Kind[Any]) -> None:
    def handle(job: Job[Any]) -> None:
        raise {
            "error": OSError("no \ud800"),
            "permanent": Permanent("gone"),
            "snooze": Snooze("1h", "later"),
            "bad": Snooze("soon"),
        }[job.key]

    with Working(client.kind(kind.name, int), handle):
        for key in ("error", "permanent", "snooze", "bad"):
            kind.schedule(key, 1, after="0s")
        kind.schedule("mistyped", "one", after="0s")
        assert reaches(client, kind.name, "error", "retrying").error == "OSError: no ?"
        assert reaches(client, kind.name, "permanent", "failed").error == "gone"
        assert "does not fit" in str(reaches(client, kind.name, "mistyped", "failed").error)
        assert "snooze was refused" in str(reaches(client, kind.name, "bad", "retrying").error)
        reaches(client, kind.name, "snooze", "retrying")
        assert kind.timeline("snooze").actions[0].snooze_cause == "later"


def test_a_job_outlives_its_lease_until_a_forced_cancel(client: Unless, kind: Kind[Any]) -> None:
    with Working(kind, lambda job: job.key == "long", concurrency=1) as worker:
        kind.schedule("long", after="0s")
        worker.next()
        kind.schedule("next", after="0s")
        with pytest.raises(queue.Empty):
            worker.stopped.get(timeout=2.5)
        assert kind.timeline("next").actions[0].state == "waiting"
        assert kind.cancel("long", force=True).outcome == "stopping"
        assert worker.stopped.get(timeout=PATIENCE).key == "long"
        reaches(client, kind.name, "long", "aborted")
        assert worker.next().key == "next"


def test_a_job_that_ends_during_a_heartbeat_is_not_told_to_stop(client: Unless, proxy: Proxy, kind: Kind[Any]) -> None:
    heartbeat = {"first": threading.Event(), "second": threading.Event()}

    def until_the_first_job_is_recorded() -> None:
        proxy.delay["/v1/heartbeat"] = heartbeat["second"].set
        heartbeat["first"].set()
        reaches(client, kind.name, "first", "completed")

    def handle(job: Job[Any]) -> None:
        assert heartbeat[job.key].wait(PATIENCE)

    proxy.delay["/v1/heartbeat"] = until_the_first_job_is_recorded
    with closing(connect("sync", proxy.url)) as blocking, Working(blocking.kind(kind.name), handle, 1) as worker:
        kind.schedule("first", after="0s")
        first = worker.next()
        # Heartbeats go one at a time, so the second job's shows that the first job's has been answered.
        kind.schedule("second", after="0s")
        reaches(client, kind.name, "second", "completed")
    assert not first.stop.is_set()


def test_a_shutdown_gives_the_job_back(kind: Kind[Any]) -> None:
    kind.schedule("k", after="0s")
    with Working(kind, lambda _: True) as worker:
        worker.next()
    assert worker.stopped.qsize() == 1
    assert kind.timeline("k").events[-1].reason == "shutdown"


def test_a_finish_whose_answer_is_lost_is_repeated(proxy: Proxy, proxied: Kind[Any]) -> None:
    proxy.lose["/v1/finish"] = lambda: None
    with Working(proxied, concurrency=1) as worker:
        for key in ("first", "second"):
            proxied.schedule(key, after="0s")
            assert worker.next().key == key
    first, again, _ = proxy.bodies("/v1/finish")
    assert first == again
    assert proxied.timeline("first").actions[0].state == "completed"


def test_a_killed_worker(flavor: str, server: Server, client: Unless, kind: Kind[Any]) -> None:
    action = kind.schedule("k", after="0s").action
    assert action
    program = f"from harness import *; Working(connect({flavor!r}, {server.url!r}).kind({kind.name!r}), lambda _: True)"
    with subprocess.Popen([sys.executable, "-c", program + ".run.result()"], cwd=Path(__file__).parent) as process:
        try:
            reaches(client, kind.name, "k", "started")
        finally:
            process.kill()
    with Working(kind) as worker:
        job = worker.next()
        assert (job.business_key, job.action.attempt) == (action.business_key, 2)
        reaches(client, kind.name, "k", "completed")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_shuts_a_worker_down(server: Server, signal_number: int) -> None:
    with closing(connect("sync", server.url)) as client:
        kind = client.kind("signalled")
        key = str(signal_number)
        program = f"""
import signal, harness
kind = harness.connect("sync", {server.url!r}).kind("signalled")
worker = kind.worker(lambda job: (print(flush=True), job.stop.wait(), job.raise_if_stopped()), shutdown_timeout=0.1)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: worker.stop())
worker.run()
"""
        kind.schedule(key, after="0s")
        with subprocess.Popen(
            [sys.executable, "-c", program], cwd=Path(__file__).parent, stdout=subprocess.PIPE
        ) as process:
            try:
                assert process.stdout
                process.stdout.readline()
                process.send_signal(signal_number)
                process.wait(PATIENCE)
            finally:
                process.kill()
        assert kind.timeline(key).events[-1].reason == "shutdown"
        kind.cancel(key, force=True)


def test_a_killed_server(flavor: str, binary: str, tmp_path: Path) -> None:
    server = Server(binary, tmp_path, "--pull", "expire", "--lease", "1s")
    try:
        with closing(connect(flavor, server.url)) as client:
            kind = client.kind("expire")
            kind.schedule("k", after="0s")
            events = client.events(cursor="start")
            assert next(events).type == "TaskScheduled"
            with Working(kind, lambda job: job.action.attempt == 1) as worker:
                first = worker.next()
                server.kill()
                assert worker.stopped.get(timeout=PATIENCE) is first
                server.start()
                assert worker.next().business_key == first.business_key
                # Whether a heartbeat comes before the kill depends on the machine's load.
                steps = (event for event in events if event.type != "TaskProgressed")
                assert [next(steps).type for _ in range(4)] == [
                    "TaskStarted",
                    "TaskDeferred",
                    "TaskStarted",
                    "TaskCompleted",
                ]
            events.close()
    finally:
        server.kill()


def test_the_cancel_race(client: Unless, kind: Kind[Any]) -> None:
    outcomes = {}
    with Working(kind) as worker:
        for n, after in enumerate(["0s", "1h", *(f"{ms}ms" for ms in range(1, 40))]):
            kind.schedule(str(n), after=after)
            outcomes[str(n)] = kind.cancel(str(n)).outcome
        too_late = {key for key, outcome in outcomes.items() if outcome == "too_late"}
        ran = [worker.next().key for _ in too_late]
    assert set(outcomes.values()) == {"cancelled", "too_late"}
    assert set(ran) == too_late
    assert worker.started.empty()


def test_a_refused_claim_ends_the_worker(client: Unless) -> None:
    with pytest.raises(APIError, match="--pull"):
        Working(client.kind("not-pulled")).run.result(PATIENCE)
