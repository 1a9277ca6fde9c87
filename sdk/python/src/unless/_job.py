"""What a handler is given, and what it may raise."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from . import wire
from ._output import Output
from ._values import Duration, Time, to_wire

T = TypeVar("T")
P = TypeVar("P")


class Permanent(Exception):
    """Raise it to fail the action with no further attempt."""

    _unless_mark = "permanent"


class Snooze(Exception):
    """Raise it to run again later without using up an attempt.

    `cause` becomes the action's `snooze_cause`. `busy` holds back the other actions of the kind or the tenant too.
    """

    _unless_mark = "snooze"

    def __init__(self, after: Duration, cause: str = "", *, busy: Literal["kind", "tenant"] | None = None) -> None:
        super().__init__(cause)
        self.after = after
        self.busy = busy

    def __reduce__(self) -> tuple[Any, ...]:
        # Out of a process pool, the cause would otherwise be taken for `after`.
        return type(self), (self.after, *self.args), self.__dict__


class Stopped(Exception):
    """`Job.raise_if_stopped` raises it, so that a handler which was told to stop does not count as a success."""

    _unless_mark = "stopped"


@dataclass(frozen=True)
class Job(Generic[T]):
    """One attempt at an action. `trace` has the W3C trace headers, if there are any.

    `stop` is set on a forced cancel, a timeout, a lost lease or a shutdown. A handler that returns has
    succeeded even then, so one that gives up must raise.
    """

    action: wire.Action
    payload: T
    trace: dict[str, str] = field(default_factory=dict)
    stop: threading.Event = field(default_factory=threading.Event, repr=False)
    _output: Output = field(default_factory=Output, repr=False, compare=False)

    @staticmethod
    def for_test(
        payload: P,
        *,
        key: str = "key",
        kind: str = "kind",
        attempt: int = 1,
        due_at: datetime | None = None,
        tenant: str | None = None,
        tags: Sequence[str] = (),
        step: int | None = None,
        steps: int | None = None,
    ) -> "Job[P]":
        """Make a job with which a unit test can call a handler. It needs no server."""
        due = Time.parse(to_wire({"due_at": due_at or datetime.now(UTC)})["due_at"])
        action = wire.Action(
            id=str(uuid.uuid4()),
            kind=kind,
            key=key,
            state="started",
            issued_at=due,
            due_at=due,
            business_key=f"{kind}:{key}:{due.rfc3339()}",
            attempt=attempt,
            version=1,
            last_error="",
            tenant=tenant,
            tags=list(tags),
            step=step,
            steps=steps,
        )
        return Job(action, payload)

    @property
    def key(self) -> str:
        return self.action.key

    @property
    def business_key(self) -> str:
        """The idempotency key, which is the same on every attempt."""
        return self.action.business_key

    @property
    def output(self) -> Any:
        """What `set_output` has left, as it reads from JSON, or None."""
        return self._output.get()

    def set_output(self, value: object) -> None:
        """Leave up to 16 KiB of JSON with the action, if this attempt succeeds. A later call replaces it.

        A value that cannot be stored changes nothing. It raises `Permanent`, since a retry would repeat the work.
        """
        try:
            self._output.set(value, self.business_key)
        except (TypeError, ValueError, OverflowError) as error:
            raise Permanent(f"set_output: {error}") from error

    def raise_if_stopped(self) -> None:
        """Raise `Stopped` if the job must stop. Call it between the steps of a blocking handler."""
        if self.stop.is_set():
            raise Stopped("the job was told to stop")
