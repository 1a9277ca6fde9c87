import asyncio
import dataclasses
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pydantic
import pytest
from harness import Proxy, Server, connect

from unless import Kind, Unless, UnlessError

UNKNOWN = b'"big":12345678901234567890123,"exact":0.10000000000000000001,"float":1.0'


@dataclass
class Line:
    sku: str


@dataclass
class Cart:
    lines: list[Line]
    exact: float
    labels: set[str] = field(default_factory=set)


class CartModel(pydantic.BaseModel):
    lines: list[Line]


def stored(kind: Kind[Any]) -> bytes:
    return bytes(kind.timeline("k").actions[0].payload)


@pytest.mark.parametrize(
    ("payload_type", "edit", "lines"),
    [
        (Cart, lambda cart: cart.lines.append(Line("c")), b'{"sku":"a","x":1},{"sku":"b","x":2},{"sku":"c"}'),
        (Cart, lambda cart: cart.lines.pop(0), b'{"sku":"b","x":2}'),
        (Cart, lambda cart: dataclasses.replace(cart, lines=cart.lines[::-1]), b'{"sku":"b","x":2},{"sku":"a","x":1}'),
        (CartModel, lambda cart: cart.lines.pop(0), b'{"sku":"b","x":2}'),
        (Any, lambda cart: cart["lines"].pop(), b'{"sku":"a","x":1}'),
        (Any, lambda cart: cart | {"lines": []}, b""),
    ],
)
def test_a_function_keeps_what_its_type_does_not_know(
    client: Unless, kind: Kind[Any], payload_type: Any, edit: Any, lines: bytes
) -> None:
    cart = b'{"lines":[%s],"labels":["z","y"],%s}'
    kind.schedule("k", msgspec.Raw(cart % (b'{"sku":"a","x":1},{"sku":"b","x":2}', UNKNOWN)), after="1h")
    assert client.kind(kind.name, payload_type).update("k", edit).outcome == "updated"
    assert stored(kind) == cart % (lines, UNKNOWN)


def test_an_old_field_does_not_undo_the_edit(client: Unless, kind: Kind[Any]) -> None:
    class Renamed(pydantic.BaseModel):
        seats: int = pydantic.Field(validation_alias=pydantic.AliasChoices("places", "seats"))

    kind.schedule("k", {"places": 1, "other": 2}, after="1h")
    client.kind(kind.name, Renamed).update("k", lambda hold: hold.model_copy(update={"seats": hold.seats + 1}))
    assert stored(kind) == b'{"other":2,"seats":2}'


def test_the_right_member_leaves_a_set(client: Unless, kind: Kind[Any]) -> None:
    kind.schedule("k", ["z", "y"], after="1h")
    client.kind(kind.name, set[str]).update("k", lambda labels: labels.remove("z"))
    assert stored(kind) == b'["y"]'


def test_a_function_that_fails_or_is_unclear_changes_nothing(kind: Kind[Any]) -> None:
    kind.schedule("k", {"n": [1]}, after="1h")
    with pytest.raises(KeyError):
        kind.update("k", lambda payload: payload["missing"])
    with pytest.raises(TypeError, match="unclear"):
        kind.update("k", lambda payload: [n + 1 for n in payload["n"]])
    assert stored(kind) == b'{"n":[1]}'


def test_only_the_async_client_takes_an_async_function(flavor: str, kind: Kind[Any]) -> None:
    async def add(n: int) -> int:
        await asyncio.sleep(0)
        return n + 1

    kind.schedule("k", 1, after="1h")
    if flavor == "async":
        kind.update("k", add)
        assert stored(kind) == b"2"
    else:
        with pytest.raises(TypeError, match="AsyncUnless"):
            kind.update("k", add)


def test_a_lost_answer_runs_the_function_once(proxy: Proxy, proxied: Kind[Any], server: Server) -> None:
    with closing(connect("sync", server.url)) as other:
        direct = other.kind(proxied.name)
        direct.schedule("k", 0, after="1h")
        proxy.lose["/v1/update"] = lambda: direct.update("k", lambda n: n + 10)
        assert proxied.update("k", lambda n: n + 1).outcome == "updated"
        assert (stored(direct), len(proxy.bodies("/v1/update"))) == (b"11", 2)


def test_a_lost_answer_is_no_conflict(proxy: Proxy, proxied: Kind[Any]) -> None:
    action = proxied.schedule("k", 0, after="1h").action
    assert action
    proxy.lose["/v1/update"] = lambda: None
    assert proxied.update("k", 1, if_version=action.version).outcome == "updated"
    assert proxied.update("k", 1, if_version=action.version).outcome == "conflict"


def test_an_update_that_always_loses_gives_up_with_an_error(server: Server) -> None:
    with closing(connect("sync", server.url, retry_for=0)) as client:
        counts = client.kind("always-loses", int)
        counts.schedule("k", 0, after="1h")

        def lose(_: int) -> int:
            counts.update("k", 1)
            return 2

        with pytest.raises(UnlessError, match="kept changing"):
            counts.update("k", lose)
        assert stored(counts) == b"1"


def test_a_result_that_would_be_dropped_and_a_missing_version_are_refused(client: Unless, kind: Kind[Any]) -> None:
    counts: Any = client.kind(kind.name, dict)
    counts.schedule("k", {"n": 0}, after="1h")
    with pytest.raises(TypeError, match="has changed nothing"):
        counts.update("k", lambda count: count["n"] + 1)
    assert counts.update("k", lambda count: count.setdefault("n", 5)).outcome == "updated"
    with pytest.raises(TypeError, match="if_version is None"):
        counts.update("k", {"n": 9}, if_version=None)
    with pytest.raises(TypeError, match="if_version is None"):
        counts.reschedule("k", after="1m", if_version=None)
    assert stored(counts) == b'{"n":0}'
