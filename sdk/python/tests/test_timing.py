"""What the client itself does for pauses, sequences, digests and windows. The shared scenarios have the rest."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pydantic
import pytest
from harness import Proxy
from postgres import running
from psycopg import Connection, connect

from unless import Job, Kind, Step
from unless.testing import TestServer

START = datetime(2030, 1, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


@dataclass
class Mail:
    order: int


class Model(pydantic.BaseModel):
    order: int


@pytest.fixture(scope="module")
def database() -> Iterator[str]:
    with running() as postgres:
        yield postgres.new_database()


@pytest.fixture(scope="module")
def shared(binary: str, database: str) -> Iterator[TestServer]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNLESS_BIN", binary)
        with TestServer(pull=["mail"], outbox_url=database) as server:
            yield server


@pytest.fixture
def fake(shared: TestServer) -> TestServer:
    shared.reset()
    return shared


@pytest.fixture
def tx(database: str) -> Iterator[Connection[Any]]:
    with connect(database) as connection:
        yield connection


def minutes(job: Job[Any]) -> int:
    return round((job.action.due_at - START) / timedelta(minutes=1))


def test_steps_take_typed_payloads_with_a_transaction_and_without(fake: TestServer, tx: Connection[Any]) -> None:
    mails = fake.client.kind("mail", Mail)
    jobs: list[Job[Mail]] = []
    fake.work(mails.worker(jobs.append))
    second: Step[Mail] = {"at": START + 3 * HOUR, "payload": Mail(2)}
    mails.schedule("direct", sequence=[{"after": HOUR, "payload": Mail(1)}, second])
    with tx.transaction():
        receipt = mails.schedule("row", Mail(1), sequence=[{"after": HOUR}, second], tx=tx)
    assert receipt.due_at == receipt.issued_at + HOUR
    fake.advance("1d")
    for key in ("direct", "row"):
        ran = [(job.action.step, minutes(job), job.payload) for job in jobs if job.key == key]
        assert ran == [(1, 60, Mail(1)), (2, 180, Mail(2))]

    with pytest.raises(ValueError, match="step 1: the payload does not fit"):
        mails.schedule("bad", Mail(1), sequence=[{"after": HOUR, "payload": "text"}])  # type: ignore[typeddict-item]
    with pytest.raises(ValueError, match="does not fit"):
        mails.schedule("bad", sequence=[{"after": HOUR}, second])


@pytest.mark.parametrize("payload", [Mail, Model])
def test_a_digest_worker_always_gets_a_list(fake: TestServer, tx: Connection[Any], payload: Any) -> None:
    mails = fake.client.kind("mail", payload)
    lists: list[list[Any]] = []
    fake.work(mails.digest_worker(lambda job: lists.append(job.payload)))
    mails.schedule("ada", payload(order=1), mode="digest", item="one", after="10m")
    with tx.transaction():
        mails.schedule("ada", payload(order=2), mode="digest", item="two", after="10m", tx=tx)
        mails.cancel("ada", item="two", tx=tx)
        receipt = mails.schedule("ada", payload(order=3), mode="digest", item="three", after="10m", max_items=5, tx=tx)
    mails.schedule("bo", payload(order=4), after="20m")
    fake.advance("1h")
    assert lists == [[payload(order=1), payload(order=3)], [payload(order=4)]]
    assert receipt.id is None


def test_an_async_digest_worker(fake: TestServer) -> None:
    lists: list[list[Mail]] = []

    async def send(job: Job[list[Mail]]) -> None:
        lists.append(job.payload)

    async def story() -> None:
        async with fake.async_client() as client:
            mails = client.kind("mail", Mail)
            fake.work(mails.digest_worker(send))
            await mails.schedule("ada", Mail(1), mode="digest", item="one", after="10m")
            await fake.advance_async("1h")

    asyncio.run(story())
    assert lists == [[Mail(1)]]


def test_rows_pause_a_countdown_and_carry_the_other_options(fake: TestServer, tx: Connection[Any]) -> None:
    mails = fake.client.kind("mail")
    jobs: list[Job[Any]] = []
    fake.work(mails.worker(jobs.append))
    rule = "DTSTART;TZID=Asia/Tokyo:20300103T090000\nRRULE:FREQ=DAILY"
    with tx.transaction():
        mails.schedule("held", after="10m", tx=tx)
        mails.pause_countdown("held", HOUR, tx=tx)
        mails.schedule("quiet", after="0s", window="18:00-20:00", tz="UTC", priority="low", tx=tx)
        series = mails.schedule("daily", rrule=rule, count=1, at=START.astimezone(ZoneInfo("Europe/Berlin")), tx=tx)
    assert (series.id, series.due_at) == (None, None)
    fake.advance("30m")
    with tx.transaction():
        mails.resume_countdown("held", tx=tx)
    fake.advance("5d")
    ran = [(job.key, job.action.priority, minutes(job)) for job in jobs]
    assert ran == [("held", None, 40), ("quiet", "low", 360), ("daily", None, 2160)]


def test_a_rows_plain_mistakes_are_refused(fake: TestServer, tx: Connection[Any]) -> None:
    mails = fake.client.kind("mail")
    step, large = {"after": "1h"}, "x" * 200_000
    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"sequence": []}, "1 to 64 steps"),
        ({"sequence": step}, "a list of steps"),
        ({"sequence": ["1h"]}, "step 1 must be a dict"),
        ({"sequence": [step, step]}, "step 2 is no later than step 1"),
        ({"sequence": [{}]}, "step 1 needs either at or after"),
        ({"sequence": [{"after": "soon"}]}, "must be a duration"),
        ({"sequence": [{"at": START.replace(tzinfo=None)}]}, "is naive"),
        ({"sequence": [step | {"grace": "1s"}]}, "grace"),
        ({"sequence": [step | {"payload": large}, {"after": "2h", "payload": large}]}, "400004 bytes"),
        ({"sequence": [step], **step}, "after and sequence are both given"),
        ({"sequence": [step], "mode": "add"}, "mode cannot be add"),
        ({**step, "mode": "digest"}, "needs an item"),
        ({**step, "mode": "add", "item": "a"}, "are for the mode digest"),
        ({**step, "mode": "digest", "item": "a", "max_items": 257}, "from 1 to 256"),
        ({**step, "priority": "urgent"}, "priority must be one of"),
        ({**step, "count": 2}, "count is for a series"),
        ({"every": "1h", "window": "08:00-20:00"}, "takes no window"),
        ({"every": "1h", "rrule": "RRULE:FREQ=DAILY"}, "give only one"),
    ]
    with tx.transaction():
        for options, message in mistakes:
            with pytest.raises((TypeError, ValueError), match=message):
                mails.schedule("bad", tx=tx, **options)
        with pytest.raises(ValueError, match="takes no id and no seal"):
            mails.cancel("bad", item="a", seal=True, tx=tx)
        with pytest.raises(ValueError, match="duration must be positive"):
            mails.pause_countdown("bad", "0s", tx=tx)
        assert tx.execute("SELECT 1 FROM unless_outbox").fetchall() == []


def test_a_pause_with_no_duration_leaves_a_series_alone(kind: Kind[Any]) -> None:
    missing: Any = None
    kind.schedule("series", every="1h")
    with pytest.raises(TypeError, match="duration must be"):
        kind.pause_countdown("series", missing)
    series = kind.timeline("series").series
    assert series
    assert series.state == "active"


def test_a_sequence_and_a_pause_whose_answers_are_lost_take_effect_once(proxy: Proxy, proxied: Kind[Any]) -> None:
    proxy.lose |= {"/v1/schedule": lambda: None, "/v1/pause": lambda: None}
    scheduled = proxied.schedule("a", sequence=[{"after": "1h"}, {"after": "2h"}])
    assert (scheduled.outcome, len(scheduled.actions)) == ("scheduled", 2)
    paused = proxied.pause_countdown("a", HOUR)
    assert [step.due_at for step in paused.actions] == [step.due_at + HOUR for step in scheduled.actions]
