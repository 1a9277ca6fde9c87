"""Times, durations and text, as the wire spells them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias, overload

Duration: TypeAlias = timedelta | str
"""A timedelta, or text such as "90s", "1h30m" or "7d"."""

MICROSECOND = timedelta(microseconds=1)

_SURROGATE = re.compile(r"[\ud800-\udfff]")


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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self._text is None:
            return super().__reduce_ex__(protocol)
        # A datetime's own copy and pickle would drop the text.
        return Time.parse, (self._text,)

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
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        _check_text(name, value)
    wire: dict[str, Any] = {name: _spell(value) for name, value in given.items()}
    if "sequence" in wire:
        wire["sequence"] = [to_wire(step) for step in wire["sequence"]]
    start = given.get("at")
    # An rrule names its own zone.
    if isinstance(start, datetime) and given.keys() & {"cron", "every"}:
        wire["at"] = _spell_start(start)
        if zone := _zone_name(start):
            wire.setdefault("tz", zone)
    return wire


def _check_text(name: str, value: object) -> None:
    for text in value if isinstance(value, list | tuple | set | frozenset) else [value]:
        if isinstance(text, str) and _SURROGATE.search(text):
            raise ValueError(f"{name} has half of a surrogate pair, which is not valid Unicode")


def _spell(value: object) -> object:
    match value:
        case Time():
            return value.rfc3339()
        case datetime():
            return _format_time(value)
        case timedelta():
            return f"{value // MICROSECOND}us"
    return value


def _spell_start(start: datetime) -> object:
    """Spell a series' `at` with its offset, in which a series with no `tz` is counted."""
    offset = start.utcoffset()
    has_text = isinstance(start, Time) and start._text
    # RFC 3339 has no seconds in an offset.
    if has_text or not offset or offset % timedelta(minutes=1):
        return _spell(start)
    return start.isoformat()


def _zone_name(time: datetime) -> str | None:
    """Return the IANA name of a ZoneInfo or a pytz zone, unless it is UTC, which the offset says as well."""
    name = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    # The other files of a zone directory, such as "localtime", begin with a small letter.
    if isinstance(name, str) and name[:1].isupper() and name != "UTC":
        return name
    return None


def decode_time(wanted: type, value: Any) -> Time:
    if wanted is not Time:
        raise TypeError(f"a {wanted.__name__} cannot be read from JSON")
    return Time.parse(value)
