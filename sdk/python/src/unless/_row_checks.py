"""Refuses plain mistakes before a row is written. The relay could only park such a row, long after the call."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, get_args

from . import wire

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TERM = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h|d|w)")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")
_MONTHS = re.compile(r"0*[1-9][0-9]*mo")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_SECONDS |= {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

_MAX_SPAN = timedelta(days=100 * 366)
_MAX_PAYLOAD_BYTES = 256 << 10
_MAX_LABEL_BYTES = 128
_MAX_TAGS = 8
_TEXT_BYTES = {"key": 512, "id": 128, "tenant": _MAX_LABEL_BYTES, "tag": _MAX_LABEL_BYTES}
_DURATIONS = ("after", "max_wait", "grace", "start_within", "give_up_after", "jitter")
_TYPES: dict[str, type] = {
    **dict.fromkeys(("at", "until", "issued_at"), datetime),
    **dict.fromkeys(("cron", "tz", "reason"), str),
    **dict.fromkeys(("force", "seal"), bool),
}
_CHOICES = {"mode": get_args(wire.Mode), "catch_up": get_args(wire.CatchUp)}


def check_name(field: str, name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"{field} must be 1 to 64 of A-Z, a-z, 0-9, '_' and '-', not {name!r}")


def check_text(field: str, text: object, limit: int) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{field} must be a str, not {type(text).__name__}")
    size = len(text.encode())
    if not 1 <= size <= limit:
        raise ValueError(f"{field} must be 1 to {limit} bytes long, not {size}")


def parse_duration(field: str, value: object) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif not isinstance(value, str):
        raise TypeError(f'{field} must be a timedelta or text with a unit, such as "90s", not {type(value).__name__}')
    elif _DURATION.fullmatch(value):
        sign = -1 if value.startswith("-") else 1
        seconds = sign * sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(value))
    else:
        raise ValueError(f"{field} must be a duration such as 90s, 1h30m or 7d, not {value!r}")
    if abs(seconds) > _MAX_SPAN.total_seconds():
        raise ValueError(f"{field} is over 100 years")
    return value if isinstance(value, timedelta) else timedelta(seconds=seconds)


def check_command(operation: str, fields: Mapping[str, Any]) -> None:
    """Check a command's fields as the caller gave them, without those that are None."""
    for field, value in fields.items():
        _check_field(field, value)
    match operation:
        case "schedule":
            _check_schedule(fields)
        case "cancel" if fields.get("seal") and "id" in fields:
            raise ValueError("seal is for the whole key, so it cannot go with an id")
        case "skip" if "at" not in fields:
            raise ValueError("a skip with tx needs `at`, since the next occurrence may change before it arrives")
        case "cancel_all" | "erase_all" if ("tag" in fields) == ("tenant" in fields):
            raise ValueError("give a tag or a tenant, and not both")


def _check_field(field: str, value: Any) -> None:
    if field in _TEXT_BYTES:
        check_text(field, value, _TEXT_BYTES[field])
    elif field in _DURATIONS:
        if parse_duration(field, value) < timedelta(0) and field != "after":
            raise ValueError(f"{field} must not be negative")
    elif field == "every":
        is_months = isinstance(value, str) and _MONTHS.fullmatch(value)
        if not is_months and parse_duration(field, value) <= timedelta(0):
            raise ValueError("every must be positive")
    elif field in _TYPES:
        if not isinstance(value, _TYPES[field]):
            raise TypeError(f"{field} must be a {_TYPES[field].__name__}, not {type(value).__name__}")
    elif field in _CHOICES:
        if value not in _CHOICES[field]:
            raise ValueError(f"{field} must be one of {', '.join(_CHOICES[field])}, not {value!r}")
    elif field == "kind":
        check_name(field, value)
    elif field == "tags":
        _check_tags(value)
    elif field == "payload":
        if len(value) > _MAX_PAYLOAD_BYTES:
            raise ValueError(f"the payload is {len(value)} bytes; the limit is 256 KiB")
    elif field == "wait":
        raise ValueError("wait cannot go with tx, because nothing is sent before the commit")
    else:
        raise TypeError(f"there is no option {field!r}")


def _check_tags(tags: object) -> None:
    if not isinstance(tags, list | tuple | set | frozenset):
        raise TypeError(f"tags must be a list, not {type(tags).__name__}")
    for tag in tags:
        check_text("a tag", tag, _MAX_LABEL_BYTES)
    if len(set(tags)) > _MAX_TAGS:
        raise ValueError(f"there are {len(set(tags))} tags; the limit is {_MAX_TAGS}")


def _check_schedule(fields: Mapping[str, Any]) -> None:
    if fields.get("mode") == "keep":
        raise ValueError(
            "the mode keep depends on the time of arrival, so it cannot go with tx: "
            "use add, with the same id or fire time for schedules that are to count as one"
        )
    for one, other in (("at", "after"), ("cron", "every")):
        if one in fields and other in fields:
            raise ValueError(f"{one} and {other} are both given; give only one")
    if not fields.keys() & {"at", "after", "cron", "every"}:
        raise ValueError("a schedule needs at or after, or for a series cron or every")
