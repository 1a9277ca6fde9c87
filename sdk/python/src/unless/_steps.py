"""The steps of a sequence."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, TypedDict, TypeVar

from ._payloads import Codec
from ._values import Duration

T = TypeVar("T")


class Step(TypedDict, Generic[T], total=False):
    """A step needs `at`, or an `after` that counts from the stamp. With no payload, it has that of its schedule."""

    at: datetime
    after: Duration
    payload: T


def encode_payloads(codec: Codec[T], payload: T, sequence: object) -> dict[str, object]:
    """Return a schedule's `payload` and `sequence`, with every payload checked and written as JSON."""
    if sequence is None:
        return {"payload": _encode_shared(codec, payload), "sequence": None}
    if not isinstance(sequence, list | tuple):
        raise TypeError(f"sequence must be a list of steps, not {type(sequence).__name__}")
    steps = [_encode_step(codec, number, step) for number, step in enumerate(sequence, 1)]
    # None need not fit the kind's type if no step would get it.
    is_unused = payload is None and all("payload" in step for step in steps)
    return {"payload": None if is_unused else _encode_shared(codec, payload), "sequence": steps}


def _encode_shared(codec: Codec[T], payload: T) -> object:
    data = codec.encode(payload)
    return None if payload is None else data


def _encode_step(codec: Codec[T], number: int, step: object) -> dict[str, Any]:
    if not isinstance(step, Mapping):
        raise TypeError(f'step {number} must be a dict such as {{"after": "1h"}}, not {type(step).__name__}')
    fields = {name: value for name, value in step.items() if value is not None}
    if "payload" in step:
        try:
            fields["payload"] = codec.encode(step["payload"])
        except ValueError as error:
            raise ValueError(f"step {number}: {error}") from error
    return fields
