"""Turns readings of the server's clock into the stamps of calls."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ._values import MICROSECOND

_CLOCK_TICK = 0.02  # The coarsest monotonic clock, that of Windows, ticks more often than this.
_NEVER = datetime.min.replace(tzinfo=UTC)
_MAX_LEAD = timedelta(minutes=1)  # The server refuses a stamp that is further ahead of its clock.


@dataclass(frozen=True)
class Reading:
    """What the server's clock said, and the local Unix time at which that was heard."""

    now: datetime
    local_time: float
    fake: bool


@dataclass(eq=False)
class Call:
    """A call that needs `count` stamps. `began` is by the monotonic clock."""

    count: int
    began: float
    stamps: list[datetime] = field(default_factory=list)


@dataclass(frozen=True)
class Question:
    """A request for the time: when it left, and the calls that had begun by then, in their order."""

    sent: float
    calls: list[Call]


class Stamper:
    """Gives strictly rising stamps, in the order of the calls.

    A stamp comes from a reading that was asked for after its call began, less the time that the call had waited by
    then. So it lies between the call's start and its end, and waiting for a connection or through an outage makes no
    cancel late. Calls that follow one another are in order across processes too, which a cached offset cannot promise.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: list[Call] = []
        self._last = _NEVER
        self._resets = 0

    @contextmanager
    def call(self, count: int) -> Iterator[Call]:
        with self._lock:
            call = Call(count, time.monotonic())
            self._calls.append(call)
        try:
            yield call
        finally:
            with self._lock:
                self._calls.remove(call)

    def ask(self) -> Question:
        """Note that a request for the time is about to leave."""
        with self._lock:
            return Question(time.monotonic(), self._calls.copy())

    def answer(self, question: Question, now: datetime) -> None:
        """Stamp each of the question's calls that no other answer has stamped."""
        with self._lock:
            if self._last - now > _MAX_LEAD and not all(call.stamps for call in question.calls):
                self._last = _NEVER  # The clock has gone back too far for any stamp to follow the last.
            for call in question.calls:
                if call.stamps:
                    continue
                waited = max(question.sent - call.began - _CLOCK_TICK, 0)
                first = max(now - timedelta(seconds=waited), self._last + MICROSECOND)
                call.stamps = [first + n * MICROSECOND for n in range(call.count)]
                self._last = call.stamps[-1]

    def answer_on_fake_time(self, question: Question, stamp: datetime, resets: int) -> None:
        """A fake clock has stood still while the calls waited, and goes back when it is reset."""
        with self._lock:
            if resets != self._resets:
                self._resets = resets
                self._last = _NEVER
        self.answer(Question(sent=float("-inf"), calls=question.calls), stamp)
