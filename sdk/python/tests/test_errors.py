"""What a handler raises, and what the server, the log and the hook hear of it."""

import asyncio
import importlib.util
import pickle
import queue
import sys
from datetime import timedelta
from typing import Any

import pytest
from harness import PATIENCE, Working, reaches, running

from unless import Job, Kind, Permanent, Snooze, Unless


def second_copy() -> Any:
    spec = importlib.util.find_spec("unless._job")
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.Permanent is not Permanent
    return module


def wrapped(outer: Exception, cause: Exception) -> Exception:
    outer.__cause__ = cause
    return outer


def ending(kind: Kind[Any], key: str) -> str:
    """Say how the key's first attempt ended."""
    action = kind.timeline(key).actions[0]
    if action.snoozed_since:
        return f"snoozed: {action.snooze_cause}"
    return "failed" if action.state == "failed" and action.attempt == 1 else "retried"


def test_permanent_and_snooze_are_found(client: Unless, kind: Kind[Any]) -> None:
    other = second_copy()
    while_handling = OSError("the clean-up failed")
    while_handling.__context__ = Permanent()
    ring = OSError()
    snoozes = [Snooze("90m", "short"), Snooze("1h45m", "long"), Snooze(timedelta(hours=1), "shorter")]
    cases: dict[str, tuple[Exception, str]] = {
        "copy": (other.Permanent("gone"), "failed"),
        "copy-snooze": (other.Snooze("1h", "later"), "snoozed: later"),
        "pickled": (pickle.loads(pickle.dumps(Snooze("1h", "later"))), "snoozed: later"),
        "wrapped": (wrapped(OSError(), Permanent()), "failed"),
        "outermost": (wrapped(Permanent(), Snooze("1h")), "failed"),
        "group": (ExceptionGroup("", [Permanent(), ExceptionGroup("", [wrapped(OSError(), Permanent())])]), "failed"),
        "snoozes": (ExceptionGroup("", [Permanent(), *snoozes]), "snoozed: long"),
        "mixed": (ExceptionGroup("", [Permanent(), OSError()]), "retried"),
        "mixed-snooze": (ExceptionGroup("", [Snooze("1h"), OSError()]), "retried"),
        "while-handling": (while_handling, "retried"),
        "ring": (wrapped(ring, ring), "retried"),
    }

    def handle(job: Job[Any]) -> None:
        raise cases[job.key][0]

    with Working(kind, handle) as worker:
        kind.schedule_many([{"key": key, "after": "0s"} for key in cases])
        for key, (_, wanted) in cases.items():
            reaches(client, kind.name, key, "failed" if wanted == "failed" else "retrying")
        assert not worker.run.done()
    assert {key: ending(kind, key) for key in cases} == {key: wanted for key, (_, wanted) in cases.items()}


@pytest.mark.parametrize("flavor", ["async"])
def test_the_tasks_of_a_handler(client: Unless, kind: Kind[Any]) -> None:
    async def child(key: str) -> None:
        if key == "exit":
            sys.exit(2)
        if key == "permanent":
            raise Permanent("gone")

    async def handle(job: Job[Any]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(child(job.key))
            group.create_task(asyncio.sleep(0.01))

    with running(kind, handle):
        for key in ("exit", "permanent"):
            kind.schedule(key, after="0s")
        assert "SystemExit: 2" in str(reaches(client, kind.name, "exit", "retrying").error)
        assert reaches(client, kind.name, "permanent", "failed").error == "Permanent: gone"
        kind.schedule("next", after="0s")
        reaches(client, kind.name, "next", "completed")


def test_no_exception_ends_the_worker(client: Unless, kind: Kind[Any]) -> None:
    class Unprintable(BaseException):
        def __str__(self) -> str:
            raise ValueError

    errors = [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, StopIteration, Unprintable]
    by_name = {error.__name__: error for error in errors}

    def handle(job: Job[Any]) -> None:
        if job.key in by_name:
            raise by_name[job.key]

    with Working(kind, handle):
        for name in by_name:
            kind.schedule(name, after="0s")
            assert name in str(reaches(client, kind.name, name, "retrying").error)
        kind.schedule("next", after="0s")
        reaches(client, kind.name, "next", "completed")


def test_the_log_and_the_hook_get_the_traceback_and_the_cause(
    flavor: str, client: Unless, kind: Kind[Any], caplog: pytest.LogCaptureFixture
) -> None:
    heard: queue.Queue[tuple[BaseException, Job[Any] | None]] = queue.Queue()

    def on_error(error: BaseException, job: Job[Any] | None) -> None:
        if job:
            heard.put((error, job))
        raise RuntimeError("a hook that fails is called again")

    def charge(job: Job[Any]) -> None:
        raise Permanent("no charge") from OSError("the card is blocked")

    async def charge_async(job: Job[Any]) -> None:
        charge(job)

    with running(kind, charge if flavor == "sync" else charge_async, on_error=on_error):
        for key in ("first", "second"):
            kind.schedule(key, after="0s")
            error, job = heard.get(timeout=PATIENCE)
            assert (job and job.key, str(error.__cause__)) == (key, "the card is blocked")
    assert "OSError: the card is blocked" in caplog.text
    assert "in charge" in caplog.text
