import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
import pytest
from harness import Working, reaches
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr

from unless import Kind, Unless


class Line(BaseModel):
    model_config = ConfigDict(strict=True)

    price: Decimal
    due: datetime
    seats: set[int] = set()


class Order(BaseModel):
    order_id: int = Field(alias="orderId")
    lines: list[Line]


class Renamed(BaseModel):
    user_id: int = Field(default=0, serialization_alias="userId")


class Unreadable(BaseModel):
    user_id: int = Field(default=0, validation_alias="uid")


class Login(BaseModel):
    password: SecretStr


class Reading(BaseModel):
    value: float | None


@dataclass
class Envelope:
    order: Order


LINE = Line(price=Decimal("0.1234567890123456789012"), due=datetime(2030, 1, 1, tzinfo=UTC), seats={8, 0})
ORDER = Order(orderId=2**70, lines=[LINE])


def test_a_model_as_payload_and_output(client: Unless, kind: Kind[Any]) -> None:
    orders = client.kind(kind.name, Order)
    with Working(orders, lambda job: job.set_output({"order": job.payload})) as worker:
        orders.schedule("k", ORDER, after="0s")
        assert worker.next().payload == ORDER
        reaches(client, kind.name, "k", "completed")
        kind.schedule("bad", {"orderId": "private", "lines": []}, after="0s")
        error = str(reaches(client, kind.name, "bad", "failed").error)
    assert "orderId" in error
    assert "private" not in error
    line = {"price": "0.1234567890123456789012", "due": "2030-01-01T00:00:00Z", "seats": [0, 8]}
    assert json.loads(bytes(kind.timeline("k").actions[0].output)) == {"order": {"orderId": 2**70, "lines": [line]}}


@pytest.mark.parametrize("flavor", ["sync"])
@pytest.mark.parametrize(
    ("payload_type", "payload"),
    [
        (Envelope, Envelope(ORDER)),
        (list[Order | Line], [LINE, ORDER]),
        (Renamed, Renamed(user_id=7)),
        (RootModel[list[int]], RootModel[list[int]]([1])),
    ],
    ids=range(4),
)
def test_a_model_arrives_whole(client: Unless, payload_type: Any, payload: object) -> None:
    kind = client.kind("models", payload_type)
    kind.schedule("k", payload, after="1h")
    assert kind.decode(kind.timeline("k").actions[-1].payload) == payload


@pytest.mark.parametrize("flavor", ["sync"])
@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (Login(password=SecretStr("s")), r"payload\['password'\] is a secret"),
        (Reading(value=float("nan")), "is the float nan"),
        (Unreadable.model_validate({"uid": 7}), "would arrive changed"),
    ],
    ids=range(3),
)
def test_a_model_that_would_change_is_refused(client: Unless, payload: object, cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        client.kind("models", type(payload)).schedule("k", payload, after="1h")


def test_a_number_from_another_language_keeps_its_digits() -> None:
    with Unless("http://127.0.0.1:1") as client:
        stored = b'{"price": 0.1234567890123456789012, "due": "2030-01-01T00:00:00Z", "seats": [0, 8]}'
        assert client.kind("models", Line).decode(msgspec.Raw(stored)) == LINE


def test_pydantic_is_not_needed() -> None:
    program = "import sys, unless; unless.Job.for_test(1).set_output([1]); sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
