"""Refuses plain mistakes before a row is written. The relay could only park such a row, long after the call."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, get_args

from . import wire

SERIES_RULES = frozenset({"cron", "rrule", "every"})
"""The options of which one makes a schedule a series."""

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
_TEXT_BYTES |= {"item": 128, "rrule": 256 << 10}
_MAX_WINDOW_BYTES = 100
_MAX_STEPS = 64
_MAX_COUNTS = {"max_items": 256, "count": 1_000_000}
_DURATIONS = ("after", "max_wait", "grace", "start_within", "give_up_after", "jitter")
_TYPES: dict[str, type] = {
    **dict.fromkeys(("at", "until", "issued_at"), datetime),
    **dict.fromkeys(("cron", "tz", "reason"), str),
    **dict.fromkeys(("force", "seal"), bool),
}
_CHOICES = {"mode": get_args(wire.Mode), "catch_up": get_args(wire.CatchUp), "priority": get_args(wire.Priority)}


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
            _check_mode(fields)
            _check_times(fields)
            _check_step_payloads(fields.get("sequence", ()), len(fields.get("payload", b"")))
        case "cancel" if "item" in fields and fields.keys() & {"id", "seal"}:
            raise ValueError("a cancel of an item takes no id and no seal")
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
    elif field == "for":
        if parse_duration("duration", value) <= timedelta(0):
            raise ValueError("duration must be positive")
    elif field == "window":
        if value != "":  # That turns a kind's default off.
            check_text(field, value, _MAX_WINDOW_BYTES)
    elif field in _MAX_COUNTS:
        if type(value) is not int or not 1 <= value <= _MAX_COUNTS[field]:
            raise ValueError(f"{field} must be a whole number from 1 to {_MAX_COUNTS[field]}, not {value!r}")
    elif field == "sequence":
        _check_steps(value)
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


def _check_steps(steps: Sequence[Mapping[str, Any]]) -> None:
    if not 1 <= len(steps) <= _MAX_STEPS:
        raise ValueError(f"sequence must have 1 to {_MAX_STEPS} steps, not {len(steps)}")
    for number, step in enumerate(steps, 1):
        if step.keys() - {"payload"} not in ({"at"}, {"after"}):
            raise ValueError(f"step {number} needs either at or after, and may have a payload, but has {list(step)}")
        for field, value in step.items():
            _check_field(field, value)
    for number, (first, second) in enumerate(pairwise(steps), 1):
        if _is_out_of_order(first, second):
            raise ValueError(
                f"step {number + 1} is no later than step {number}; "
                "every delay counts from the stamp, not from the step before"
            )


def _is_out_of_order(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """A time and a delay cannot be compared until the row has its stamp, so the relay does that."""
    if "at" in first and "at" in second:
        # Two times of one zone would be compared by the wall clock, which can go back.
        return bool(second["at"].timestamp() <= first["at"].timestamp())
    if "after" in first and "after" in second:
        return parse_duration("after", second["after"]) <= parse_duration("after", first["after"])
    return False


def _check_step_payloads(steps: Sequence[Mapping[str, Any]], shared_size: int) -> None:
    size = sum(len(step["payload"]) for step in steps if "payload" in step)
    if any("payload" not in step for step in steps):
        size += shared_size
    if size > _MAX_PAYLOAD_BYTES:
        raise ValueError(f"the steps' payloads are {size} bytes together; the limit is 256 KiB")


def _check_mode(fields: Mapping[str, Any]) -> None:
    mode = fields.get("mode")
    if mode is None:
        return  # The kind's default decides, and only the server knows that.
    if mode == "keep":
        raise ValueError(
            "the mode keep depends on the time of arrival, so it cannot go with tx: "
            "use add, with the same id or fire time for schedules that are to count as one"
        )
    if "sequence" in fields and mode != "replace":
        raise ValueError(f"a sequence replaces the key's earlier schedules, so its mode cannot be {mode}")
    if mode == "digest" and "item" not in fields:
        raise ValueError("the mode digest needs an item")
    if mode != "digest" and fields.keys() & {"item", "max_items"}:
        raise ValueError("item and max_items are for the mode digest")


def _check_times(fields: Mapping[str, Any]) -> None:
    for rivals in (("at", "after", "sequence"), ("cron", "rrule", "every", "sequence")):
        given = [field for field in rivals if field in fields]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} are both given; give only one")
    is_series = bool(fields.keys() & SERIES_RULES)
    if not is_series and not fields.keys() & {"at", "after", "sequence"}:
        raise ValueError("a schedule needs at or after, or a sequence, or for a series cron, rrule or every")
    if is_series and fields.get("window"):
        raise ValueError("a series takes no window")
    if not is_series and "count" in fields:
        raise ValueError("count is for a series")
