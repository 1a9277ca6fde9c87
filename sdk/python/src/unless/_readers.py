"""How a worker reads the payload of a job."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import msgspec

from . import wire
from ._payloads import Codec

T = TypeVar("T")

Reader: TypeAlias = Callable[[wire.Action, msgspec.Raw], T]


def payload_reader(codec: Codec[T]) -> Reader[T]:
    return lambda _, payload: codec.decode(payload)


def digest_reader(codec: Codec[T]) -> Reader[list[T]]:
    """An action that is no digest is read as a list of one, so that the handler's type always holds."""
    lists = codec.of_lists()
    return lambda action, payload: lists.decode(payload) if action.items else [codec.decode(payload)]
