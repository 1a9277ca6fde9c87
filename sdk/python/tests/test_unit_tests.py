"""What users need for tests of their own code that have no server."""

import asyncio
from datetime import UTC, datetime
from unittest.mock import create_autospec, patch

import pytest

from unless import AsyncKind, AsyncUnless, Job, Kind, Stopped, Unless


def test_autospec_of_the_blocking_classes() -> None:
    kind = create_autospec(Kind, instance=True, spec_set=True)
    client = create_autospec(Unless, instance=True)
    kind.name = "expire"
    kind.cancel.return_value = "answer"
    assert kind.cancel("k", reason="paid") == "answer"
    client.cancel_all(tag="t")
    client.cancel_all.assert_called_once_with(tag="t")
    with pytest.raises(TypeError):
        kind.cancel("k", raeson="paid")


def test_autospec_of_the_async_classes() -> None:
    kind = create_autospec(AsyncKind, instance=True, spec_set=True)
    client = create_autospec(AsyncUnless, instance=True)
    kind.name = "expire"
    asyncio.run(kind.schedule("k", after="1h"))
    asyncio.run(client.cancel_all(tag="t"))
    kind.schedule.assert_awaited_once_with("k", after="1h")


def test_a_patch_of_the_class_reaches_a_kind_that_exists() -> None:
    with Unless("http://127.0.0.1:1") as client:
        kind = client.kind("expire")
        with patch.object(Kind, "cancel", autospec=True) as cancel:
            kind.cancel("k")
    cancel.assert_called_once_with(kind, "k")


def test_a_job_for_a_test() -> None:
    def handle(job: Job[int]) -> None:
        job.raise_if_stopped()
        job.set_output({"twice": job.payload * 2})

    job = Job.for_test(21, kind="expire", key="res-1", attempt=2, due_at=datetime(2030, 1, 1, tzinfo=UTC))
    assert (job.business_key, job.action.attempt, job.output) == ("expire:res-1:2030-01-01T00:00:00Z", 2, None)
    handle(job)
    assert job.output == {"twice": 42}
    job.stop.set()
    with pytest.raises(Stopped):
        handle(job)
