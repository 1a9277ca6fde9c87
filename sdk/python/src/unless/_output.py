"""A handler's output, which is checked when it is set, so that the server has no cause to refuse a finish."""

from typing import Any, cast

import msgspec

from ._api import log
from ._payloads import Codec

_MAX_BYTES = 16 * 1024
_MAX_DEPTH = 64

_codec: Codec[Any] = Codec(cast(type[Any], Any), "output")


class Output:
    """Holds an output until its attempt ends."""

    def __init__(self) -> None:
        self._data: msgspec.Raw | None = None
        self._taken = False

    def set(self, value: object, business_key: str) -> None:
        """Raise `ValueError` or `TypeError` for a value that cannot be stored."""
        data = _codec.encode(value)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"the output is {len(data)} bytes; the limit is 16 KiB")
        if _is_deeper(_codec.decode(data), _MAX_DEPTH):
            raise ValueError(f"the output is nested more than {_MAX_DEPTH} deep")
        if self._taken:
            log.warning("the output of %r was set after its handler had ended", business_key)
        self._data = data

    def get(self) -> Any:
        return _codec.decode(self._data or b"")

    def take(self) -> msgspec.Raw | None:
        self._taken = True
        return self._data


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(part, levels - 1) for part in parts)
