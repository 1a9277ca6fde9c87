"""Times, durations and payloads, as the wire spells them."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, Self, SupportsIndex, TypeAlias, TypeVar, overload

import msgspec

T = TypeVar("T")

Duration: TypeAlias = timedelta | str
"""A timedelta, or text such as "90s", "1h30m" or "7d"."""

MICROSECOND = timedelta(microseconds=1)


class Time(datetime):
    """A datetime from the server. It remembers its text, so it goes back with its nanoseconds."""

    _text: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Time":
        """Read an RFC 3339 time, such as one that `rfc3339` gave."""
        time = cls.fromisoformat(text)
        if time.utcoffset() is None:
            raise ValueError(f"the time {text!r} has no zone")
        time._text = text
        return time

    def rfc3339(self) -> str:
        """Return the exact text, which is the form to store."""
        return self._text or _format_time(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # A datetime's own copy and pickle would drop the text.
        return Time.parse, (self.rfc3339(),)

    if TYPE_CHECKING:
        # The standard stubs would let only a Time be subtracted from a Time.
        @overload  # type: ignore[override]
        def __sub__(self, other: datetime, /) -> timedelta: ...
        @overload
        def __sub__(self, other: timedelta, /) -> Self: ...
        def __sub__(self, other: datetime | timedelta, /) -> timedelta | Self: ...


def _format_time(time: datetime) -> str:
    if time.utcoffset() is None:
        raise ValueError(f"the time {time} is naive: give it a zone, as datetime.now(UTC) does")
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def to_wire(fields: Mapping[str, object]) -> dict[str, Any]:
    """Spell out the times and durations of a request, and leave out what is None."""
    return {name: _spell(value) for name, value in fields.items() if value is not None}


def _spell(value: object) -> object:
    match value:
        case Time():
            return value.rfc3339()
        case datetime():
            return _format_time(value)
        case timedelta():
            return f"{value // MICROSECOND}us"
    return value


def decode(data: bytes, answer: type[T]) -> T:
    return msgspec.json.decode(data, type=answer, dec_hook=_decode_time)


def _decode_time(wanted: type, value: Any) -> Time:
    if wanted is not Time:
        raise TypeError(f"a {wanted.__name__} cannot be read from JSON")
    return Time.parse(value)


def _encode_time(value: object) -> str:
    if not isinstance(value, Time):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.rfc3339()


def _exact_number(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    return near if Decimal(repr(near)) == exact else exact


_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_encode_time)


class Codec(Generic[T]):
    """Turns a kind's payloads into JSON and back, and loses no digit."""

    def __init__(self, payload: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(payload, dec_hook=_decode_time, float_hook=_exact_number)

    def decode(self, data: bytes | msgspec.Raw) -> T:
        return self._decoder.decode(data or b"null")

    def encode(self, payload: T) -> msgspec.Raw:
        data = _encoder.encode(payload)
        if b"null" in data:
            # msgspec writes NaN and infinity as null, which would change the payload in silence.
            json.dumps(msgspec.to_builtins(payload, builtin_types=[], enc_hook=repr), allow_nan=False)
        try:
            self.decode(data)
        except msgspec.DecodeError as error:
            raise ValueError(f"the payload does not fit the kind's type: {error}") from error
        return msgspec.Raw(data)
