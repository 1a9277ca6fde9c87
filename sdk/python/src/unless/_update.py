"""Updates: those that are safe to send again, and those that a function makes from the present payload."""

import inspect
import random
import time
from collections.abc import Awaitable, Callable
from decimal import Decimal
from itertools import count
from typing import Any, Literal, TypeAlias, TypeVar
from uuid import uuid4

import msgspec

from . import wire
from ._api import API
from ._payloads import Codec, parts_of
from ._transport import BlockingTransport
from .errors import UnlessError

T = TypeVar("T")

Edit: TypeAlias = Callable[[T], T | Awaitable[T | None] | None]
"""Changes a payload in place, or returns the new one. It may be run more than once, so it should do nothing else."""

_NO_VERSION = 2**53 - 1  # No action has it.
_LEAST_TRIES = 25  # Each conflict is another's success, so this many callers all get through, however slow they are.
_LONGEST_PAUSE = 0.2
_NULL = msgspec.Raw(b"null")


class _AnyVersion:
    def __repr__(self) -> str:
        return "..."


ANY_VERSION: Any = _AnyVersion()
"""The default of `if_version`."""


def condition(if_version: int | None) -> int | None:
    """A version that is missing by mistake must not pass for no condition, which would overwrite another's change."""
    if if_version is None:
        raise TypeError("if_version is None: give an action's version, or leave the argument out")
    return None if if_version is ANY_VERSION else if_version


async def send(api: API, body: dict[str, Any]) -> wire.Result:
    """With a condition and an id of its own, an update is safe to send again when its answer is lost."""
    if "if_version" not in body:
        return await api.command("/v1/update", body, wire.Result)
    return await api.command("/v1/update", {**body, "request_id": str(uuid4())}, wire.Result, repeatable=True)


async def update_with(api: API, codec: Codec[T], body: dict[str, Any], edit: Edit[T]) -> wire.Result:
    """Read, edit and update, until no other write comes between."""
    deadline = time.monotonic() + api.settings.retry_for
    for tries in count(1):
        result = await send(api, body | await _read_and_edit(api, codec, body, edit))
        if result.outcome != "conflict":
            return result
        # If the action has the caller's version after all, the read was behind.
        if "if_version" in body and result.action and result.action.version != body["if_version"]:
            return result
        if tries >= _LEAST_TRIES and time.monotonic() > deadline:
            break
        await api.transport.sleep(random.uniform(0, min(0.01 * 2 ** min(tries, 10), _LONGEST_PAUSE)))
    raise UnlessError("nothing was updated, as other writes kept changing the action")


async def _read_and_edit(api: API, codec: Codec[T], body: dict[str, Any], edit: Edit[T]) -> dict[str, object]:
    version = body.get("if_version", 1)
    if type(version) is not int or version < 1:
        return {"payload": _NULL}  # The server says why this can be no version.

    query = {"kind": body["kind"], "key": body["key"], "events": False}
    timeline = await api.read("/v1/timeline", query, wire.Timeline)
    waiting = next((action for action in timeline.actions if _is_meant(action, body)), None)
    if waiting is None or waiting.version != body.get("if_version", waiting.version):
        # With nothing to edit, an update that cannot succeed gets the server's final answer.
        return {"payload": _NULL, "if_version": _NO_VERSION}
    if waiting.items:
        # The function is not given a list in place of its type. The server says why a digest takes no update.
        return {"payload": _NULL, "if_version": waiting.version}
    if waiting.encrypted:
        raise UnlessError("nothing was updated, as the server has no key to decrypt the payload")

    payload = codec.decode(waiting.payload)
    base = codec.encode(payload)
    old_parts = parts_of(payload)
    returned: Any = edit(payload)
    if inspect.isawaitable(returned):
        if isinstance(api.transport, BlockingTransport):
            if inspect.iscoroutine(returned):
                returned.close()
            raise TypeError("an async function needs AsyncUnless")
        returned = await returned
    if _is_new_payload(returned, payload, old_parts, lambda: codec.encode(payload) == base):
        payload = returned
    edited = codec.encode(payload)
    if edited == base and _is_lost_result(returned, base):
        raise TypeError("the function has changed nothing, and its result is no payload; change it or return a new one")
    base = _with_old_fields(codec, waiting.payload, base, edited)
    # The server changes only what differs between the two, so the fields that the type lacks stay.
    return {"base": base, "payload": edited, "if_version": waiting.version}


def _with_old_fields(codec: Codec[T], stored: msgspec.Raw, base: msgspec.Raw, edited: msgspec.Raw) -> msgspec.Raw:
    """Add the stored fields that the type reads but never writes, such as an old alias, if they would undo the edit.

    In the base and not in the edited payload, they count as removed.
    """
    try:
        was, before, after = (msgspec.json.decode(data, type=dict[str, msgspec.Raw]) for data in (stored, base, edited))
    except msgspec.DecodeError:
        return base  # One of them is no object.

    def read_with(fields: dict[str, msgspec.Raw]) -> msgspec.Raw | None:
        try:
            return codec.encode(codec.decode(msgspec.json.encode(fields | after)))
        except (msgspec.DecodeError, ValueError):
            return None

    unknown = {name: value for name, value in was.items() if name not in before and name not in after}
    if not unknown or read_with(unknown) == (wanted := read_with({})):
        return base
    old = {name: value for name, value in unknown.items() if read_with({name: value}) != wanted}
    return msgspec.Raw(msgspec.json.encode(before | old))


def _is_meant(action: wire.Action, body: dict[str, Any]) -> bool:
    tenant = body.get("tenant")
    is_another_tenants = tenant and action.tenant and action.tenant != tenant
    return action.state == "waiting" and action.id == body.get("id", action.id) and not is_another_tenants


def _is_new_payload(returned: object, given: object, old_parts: list[object], left_alone: Callable[[], bool]) -> bool:
    """Tell a new payload from what a lambda such as `lambda p: p.items.pop()` returns by accident."""
    if _shape(given) == "plain":
        return returned is not None
    if _shape(returned) == "plain" or any(returned is part for part in old_parts + parts_of(given)):
        return False
    if _shape(returned) == _shape(given) and (_shape(given) == "object" or left_alone()):
        return True
    raise TypeError(
        "it is unclear whether the function has returned the new payload; return that, or change it and return None"
    )


def _is_lost_result(returned: object, payload: msgspec.Raw) -> bool:
    """Tell `lambda p: p["count"] + 1`, whose result would be dropped, from a `setdefault` that found its key."""
    return type(returned) in (str, int, float) and msgspec.json.encode(returned) not in bytes(payload)


def _shape(value: object) -> Literal["plain", "list", "object"]:
    if value is None or isinstance(value, str | bytes | int | float | Decimal):
        return "plain"
    return "list" if isinstance(value, list | tuple | set | frozenset) else "object"
