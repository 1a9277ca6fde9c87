"""Whose a key is, what a command leaves on it, and what it remembers."""

import time
import uuid
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE, Server, connect

from unless import APIError, Job, Kind, Permanent, Unless, wire


def test_another_tenant_is_refused(kind: Kind[Any]) -> None:
    kind.schedule("k", every="1d", tenant="a")
    commands: list[Callable[..., object]] = [
        kind.cancel,
        kind.retry,
        kind.compensate,
        kind.erase,
        kind.skip,
        kind.pause_series,
        kind.resume_series,
        lambda key, tenant: kind.reschedule(key, after="1h", tenant=tenant),
        lambda key, tenant: kind.update(key, 1, tenant=tenant),
    ]
    for command in commands:
        with pytest.raises(APIError) as refusal:
            command("k", tenant="b")
        assert refusal.value.field == "tenant"
    assert kind.cancel("k", tenant="a").series_ended


def test_what_a_replace_and_an_erase_leave(client: Unless, kind: Kind[Any]) -> None:
    overdue = kind.schedule("k", after="0s", tags=[kind.name]).action
    assert overdue
    [result] = kind.schedule_many([{"key": "k", "after": "1h"}])
    assert isinstance(result, wire.ScheduleResult)
    assert result.action
    assert [action.id for action in result.spared] == [overdue.id]
    assert [len(summary.actions) for summary in kind.lookup(["k", "unknown"])] == [2, 0]
    [preview] = client.preview_erase(tag=kind.name)
    assert (preview.erased[0].id, preview.spared[0].id) == (overdue.id, result.action.id)
    assert client.erase_all(tag=kind.name, wait=True).outcomes["spared"] == 1
    erased = kind.erase("k", issued_at=result.action.issued_at - timedelta(microseconds=1))
    assert [action.id for action in erased.spared] == [result.action.id]
    assert kind.erase("k").spared == []


def test_a_superseded_action_needs_force(server: Server) -> None:
    def handle(job: Job[int]) -> None:
        worker.stop()
        if job.payload == 100:
            raise Permanent("refused")

    with closing(connect("sync", server.url)) as client:
        kind = client.kind("prices", int)
        for price, state in ((100, "failed"), (80, "completed")):
            kind.schedule("k", price, after="0s")
            worker = kind.worker(handle)
            worker.run()
            assert kind.timeline("k").actions[-1].state == state
        assert kind.retry("k").outcome == "superseded"
        assert kind.retry("k", force=True).outcome == "retried"


def test_only_the_callers_own_id_outlasts_the_retention(binary: str, tmp_path: Path) -> None:
    server = Server(binary, tmp_path, "--retention", "1s")
    try:
        with closing(connect("sync", server.url)) as client:
            kind = client.kind("renew")
            kind.schedule("own", after="365d", id="order-1")
            made = kind.schedule("made", after="365d").action
            assert made
            assert uuid.UUID(made.id).version == 7
            kind.cancel("own")
            kind.cancel("made")
            # No event tells of the retention.
            deadline = time.monotonic() + PATIENCE
            while any(summary.actions for summary in kind.lookup(["own", "made"])):
                assert time.monotonic() < deadline
                time.sleep(0.1)
            repeat = kind.schedule("own", after="365d", id="order-1")
            assert (repeat.outcome, repeat.action) == ("cancelled", None)
            assert kind.schedule("made", after="365d", id=made.id).outcome == "scheduled"
    finally:
        server.kill()
