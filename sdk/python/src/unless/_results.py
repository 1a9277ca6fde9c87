"""What the server is told of an exception from a handler."""

import asyncio
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from ._attempt import STOP_CAUSES, Result, StopReason

_MAX_TEXT = 1024
_MAX_DEPTH = 32  # A chain of causes can be a ring.

_PART = re.compile(r"(\d*\.?\d+)(ns|us|µs|ms|s|m|h|d)")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}


def result_of(error: BaseException, reason: StopReason | None) -> Result:
    """A group is obeyed only if all its errors are marked, so that a fault beside a `Permanent` is still retried."""
    marked: list[Any] = _marked(error, _MAX_DEPTH)
    if snoozes := [found for found in marked if _mark(found) == "snooze"]:
        snooze = max(snoozes, key=lambda found: _length(found.after))
        return {"result": "snooze", "after": snooze.after, "busy": snooze.busy, "error": text(snooze) or None}
    if marked == [error]:
        return {"result": "permanent", "error": text(error) or "Permanent"}
    if marked:
        return {"result": "permanent", "error": describe(error)}
    if reason == "shutdown":
        return {"result": "shutdown"}
    if reason:
        return {"result": "error", "error": f"the handler was stopped by {STOP_CAUSES[reason]}"}
    return {"result": "error", "error": describe(error)}


def is_a_stop(error: BaseException) -> bool:
    """Report whether the error is only the way in which a handler obeys its stop."""
    return all(isinstance(leaf, asyncio.CancelledError) or _mark(leaf) == "stopped" for leaf in _leaves(error))


def _mark(error: BaseException) -> object:
    # Unlike a class, a mark is the same in every copy of this package.
    return getattr(type(error), "_unless_mark", None)


def _marked(error: BaseException | None, depth: int) -> list[BaseException]:
    """Return the outermost `Permanent` or `Snooze` of each branch, or nothing if a branch has neither.

    Only `raise ... from` wraps an error. One that was merely being handled when another came says nothing of that one.
    """
    if error is None or depth == 0:
        return []
    if _mark(error) in ("permanent", "snooze"):
        return [error]
    if isinstance(error, BaseExceptionGroup):
        branches = [_marked(member, depth - 1) for member in error.exceptions]
        return [found for branch in branches for found in branch] if all(branches) else []
    return _marked(error.__cause__, depth - 1)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def describe(error: BaseException) -> str:
    """Name the error and its causes. A group's own text only counts its members, so they take its place."""
    return _sendable("; ".join(_with_causes(leaf) for leaf in _leaves(error)))


def _with_causes(error: BaseException) -> str:
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return ", caused by ".join(f"{type(link).__name__}: {text(link)}".removesuffix(": ") for link in chain)


def text(error: BaseException) -> str:
    """Return an error's text, valid and short enough to send."""
    try:
        return _sendable(str(error))
    except Exception:
        return "its text cannot be read"


def _sendable(words: str) -> str:
    return words[:_MAX_TEXT].encode(errors="replace").decode()


def _length(after: object) -> float:
    """Measure a snooze, only to compare it with another. The server judges whether it is valid."""
    if isinstance(after, timedelta):
        return after.total_seconds()
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(str(after)))
