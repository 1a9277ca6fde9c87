"""A payload arrives as it was given, or is refused before it is sent."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec
import pytest
from harness import Proxy, Working, connect, listening, reaches

from unless import Kind, Unless, wire
from unless._answers import decode


@dataclass
class Seats:
    taken: set[str]
    by_row: dict[int, bytes]
    extra: Any = None


class Renamed(msgspec.Struct, rename="camel"):
    seat_numbers: frozenset[int]


def refuse(request: BaseHTTPRequestHandler, _: bytes) -> None:
    request.send_error(400)


def contains_itself() -> list[Any]:
    items: list[Any] = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("payload_type", "payload", "cause"),
    [
        (Any, {"a": [{1}]}, r"payload\['a'\]\[0\] is a set"),
        (Any, frozenset(), "payload is a set"),
        (Any, {1: "a", "1": "b"}, "keys that are not strings"),
        (Any, [b"x"], r"payload\[0\] is bytes"),
        (Any, Seats({"a"}, {}), r"payload\['taken'\] is a set"),
        (Any, Renamed(frozenset()), "is a set"),
        (Seats, Seats(set(), {}, extra={2: 3}), r"payload\['extra'\] has keys"),
        (Any, {"a": (1, float("inf"))}, r"payload\['a'\]\[1\] is the float inf"),
        (set[float | None], {float("nan")}, "is the float nan"),
        (Any, "hi \ud83d", "half of a surrogate pair"),
        (Any, {"\ude00": 1}, "half of a surrogate pair"),
        (Any, msgspec.Raw(rb'"hi \ud83d"'), "half of a surrogate pair"),
        (Any, contains_itself(), "contains itself"),
    ],
    ids=range(13),
)
def test_a_payload_that_would_change_is_refused(payload_type: Any, payload: object, cause: str) -> None:
    with listening(refuse) as url:
        kind = connect("sync", url).kind("refused", payload_type)
        with pytest.raises(ValueError, match=cause):
            kind.schedule("k", payload, after="1h")
        with pytest.raises(ValueError, match=cause):
            kind.schedule_many([{"key": "k", "payload": payload, "after": "1h"}])
        with pytest.raises(ValueError, match=cause):
            kind.update("k", payload)


@pytest.mark.parametrize("payload", [Seats({"a", "b"}, {1: b"\xff"}, "😀"), Renamed(frozenset({1})), 1e21], ids=type)
def test_what_the_type_declares_arrives_whole(client: Unless, payload: object) -> None:
    kind = client.kind("declared", type(payload))
    kind.schedule("k", payload, after="1h")
    assert kind.decode(kind.timeline("k").actions[-1].payload) == payload


def test_half_a_surrogate_pair_is_refused_in_any_field(proxy: Proxy, proxied: Kind[Any]) -> None:
    with pytest.raises(ValueError, match="key has half"):
        proxied.timeline("\ud83d")
    with pytest.raises(ValueError, match="tags has half"):
        proxied.schedule("k", after="1h", tags=["\ud83d"])
    with pytest.raises(ValueError, match="reason has half"):
        proxied.cancel("k", reason="\ud83d")
    assert proxy.sent == []


@dataclass
class Note:
    text: Any

    def __post_init__(self) -> None:
        if self.text == "raise":
            raise KeyError("checked by the type")


def test_a_stored_payload_that_cannot_be_read_fails_alone(
    flavor: str, proxy: Proxy, client: Unless, kind: Kind[Any]
) -> None:
    # A server takes no such payloads, but may hold them. So they are put into its answers.
    unreadable = {
        "half": (rb'"hi \ud83d"', "half of a surrogate pair"),
        "deep": (b"[" * 9000 + b"]" * 9000, "nested too deep"),
        "huge": (b"1e9999999999999999999999", "out of range"),
        "checked": (b'"raise"', "checked by the type"),
    }
    good = {"payload": ['}],"payload":\\', 2**70]}
    for key, (stored, _) in unreadable.items():
        proxy.swap[f'"stand-in-{key}"'.encode()] = stored
        kind.schedule(key, {"text": f"stand-in-{key}"}, after="0s")
    kind.schedule("good", {"text": good}, after="0s")
    with closing(connect(flavor, proxy.url)) as proxied, Working(proxied.kind(kind.name, Note)) as worker:
        job = worker.next()
        assert (job.key, job.payload, job.action.attempt) == ("good", Note(good), 1)
        for key, (stored, cause) in unreadable.items():
            assert cause in str(reaches(client, kind.name, key, "failed").error)
            assert stored in bytes(proxied.kind(kind.name).timeline(key).actions[0].payload)


def test_the_payloads_beside_an_unreadable_one_are_unchanged() -> None:
    payloads = [None, 1.5, "payload", "\ud83d", {"payload": {"payload": "\\"}}, ['"payload":', "]},"], {}]
    time = "2090-01-01T00:00:00.123456789Z"
    action = dict(id="1", kind="payload", key='"payload":', state="started", business_key="b", last_error="")
    action = {**action, "issued_at": time, "due_at": time}
    jobs = [
        dict(token="t", action={**action, "attempt": 1, "version": 1}, payload=p, lease_until=time) for p in payloads
    ]
    claim = decode(json.dumps({"jobs": jobs}).encode(), wire.ClaimResult)
    assert [json.loads(bytes(job.payload)) for job in claim.jobs] == payloads
    assert {(job.action.key, job.lease_until.rfc3339()) for job in claim.jobs} == {('"payload":', time)}


@dataclass(frozen=True)
class Plan:
    rooms: dict[str, list[Renamed]]
    days: set[str | None]


def test_a_set_is_written_in_one_order(client: Unless) -> None:
    kind = client.kind("ordered", Plan)
    # 0 and 8 want the same place in a small set, so its order is the one in which they were added.
    for numbers in ([0, 8], [8, 0]):
        plan = Plan({"z": [Renamed(frozenset(numbers))], "a": []}, {"tue", None, "mon"})
        kind.schedule("k", plan, after="1h")
        stored = kind.timeline("k").actions[-1].payload
        assert bytes(stored) == b'{"rooms":{"z":[{"seatNumbers":[0,8]}],"a":[]},"days":["mon","tue",null]}'
        assert kind.decode(stored) == plan
