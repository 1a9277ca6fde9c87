"""Schedule, cancel and handle the delayed actions of an Unless server."""

from . import wire
from ._client import AsyncUnless
from ._job import Job, Permanent, Snooze, Stopped
from ._kind import AsyncKind, ScheduleItem, ScheduleOptions
from ._sync import Kind, Unless
from ._values import Duration, Time
from ._webhook import WebhookJob
from ._worker import AsyncWorker, Worker
from .errors import APIError, UnknownOutcomeError, UnlessError, UnreachableError, WebhookError

__all__ = [
    "APIError",
    "AsyncKind",
    "AsyncUnless",
    "AsyncWorker",
    "Duration",
    "Job",
    "Kind",
    "Permanent",
    "ScheduleItem",
    "ScheduleOptions",
    "Snooze",
    "Stopped",
    "Time",
    "UnknownOutcomeError",
    "Unless",
    "UnlessError",
    "UnreachableError",
    "WebhookError",
    "WebhookJob",
    "Worker",
    "wire",
]
