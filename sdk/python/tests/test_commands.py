import copy
import pickle
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pytest

from unless import APIError, Kind, ScheduleItem, Time, Unless, wire


@dataclass
class Order:
    id: int
    total: Decimal


def test_commands_and_lists(client: Unless, kind: Kind[Any]) -> None:
    tag = kind.name
    items: list[ScheduleItem[Any]] = [{"key": f"k{n}\x85", "after": "1h", "tags": [tag]} for n in range(5)]
    results = kind.schedule_many([*items, {"key": ""}])
    assert [r.outcome for r in results if isinstance(r, wire.ScheduleResult)] == ["scheduled"] * 5
    assert isinstance(results[5], APIError)
    assert len(list(client.actions(tag=tag, state=["waiting", "started"], limit=2))) == 5
    assert len(list(client.actions(tag=tag, due_from="yesterday", due_to="tomorrow", tz="Asia/Tokyo"))) == 5
    assert not list(client.actions(tag=tag, due_to="yesterday", tz="Asia/Tokyo"))
    first = next(client.events(kind=kind.name, cursor="start"))
    rest = islice(client.events(kind=kind.name, cursor=first.cursor), 4)
    assert sorted(event.key for event in (first, *rest)) == [item["key"] for item in items]
    key = first.key
    assert kind.reschedule(key, after=timedelta(days=400)).outcome == "rescheduled"
    assert kind.update(key, {"n": 0.1}).outcome == "updated"
    assert kind.decode(kind.timeline(key).actions[0].payload) == {"n": 0.1}
    assert kind.retry(key).outcome == "not_found"
    assert kind.compensate("unknown").outcome == "not_found"
    assert kind.erase(key).outcome == "erased"
    operation = client.cancel_all(tag=tag, wait=True)
    assert client.operation(operation.id).outcomes == {"cancelled": 4}
    assert client.erase_all(tag=tag, wait="10s").done

    assert kind.schedule("nightly", cron="0 2 * * *", tz="Europe/Berlin").series
    assert kind.skip("nightly").outcome == "cancelled"
    assert kind.pause_series("nightly").outcome == "paused"
    assert [s.key for s in client.series(kind=kind.name, state="paused")] == ["nightly"]
    assert kind.resume_series("nightly").outcome == "resumed"
    assert (kind.pause().paused, kind.resume().paused) == (True, False)
    assert len(client.preview(every=timedelta(hours=1), count=3)) == 3
    assert kind.name in [k.kind for k in client.stats().kinds]
    assert (client.pause_cleaning("1m").paused, client.pause_cleaning(timedelta()).paused) == (True, False)
    assert not client.require_encryption(False).required
    assert (client.health().status, client.repair().status) == ("ok", "repairing")


def test_times_and_numbers_come_back_unchanged(client: Unless) -> None:
    text, order = "2090-01-01T00:00:00.123456789Z", Order(2**80 + 1, Decimal("0.1234567890123456789012345678901234"))
    orders = client.kind("orders", Order)
    first = orders.schedule("a", order, at=Time.parse(text)).action
    assert first
    second = orders.schedule("b", order, at=pickle.loads(pickle.dumps(copy.deepcopy(first.due_at)))).action
    assert second
    assert second.business_key == f"orders:b:{first.due_at.rfc3339()}"
    assert first.due_at.rfc3339().startswith("2090-01-01T00:00:00.123456")
    assert Time.parse(text).rfc3339() == text
    assert (Time.parse(text) + timedelta(days=1)).rfc3339() == "2090-01-02T00:00:00.123456Z"
    raw = orders.timeline("b").actions[0].payload
    assert orders.decode(raw) == order
    assert client.kind("orders").decode(raw) == {"id": order.id, "total": order.total}


def test_bad_input_is_refused(client: Unless) -> None:
    kind = client.kind("refused")
    with pytest.raises(ValueError, match="naive"):
        kind.schedule("k", at=datetime.fromisoformat("2090-01-01T00:00:00"))
    with pytest.raises(ValueError, match="float"):
        kind.schedule("k", {"n": float("nan")}, after="1h")
    with pytest.raises(ValueError, match="does not fit"):
        client.kind("refused", Order).schedule("k", after="1h")
    with pytest.raises(TypeError, match="key"):
        kind.pause_series(None)  # type: ignore[arg-type]
    with pytest.raises(APIError) as refusal:
        kind.schedule("k", after="soon")
    assert (refusal.value.code, refusal.value.field) == ("invalid", "after")
    assert kind.timeline("k").actions == []
