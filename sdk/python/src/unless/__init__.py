"""Schedule, cancel and handle the delayed actions of an Unless server."""

from . import wire
from ._bulk import ActionRef, BulkFilter
from ._client import AsyncUnless
from ._drivers import Transaction
from ._inbox import AsyncInbox, Inbox
from ._job import Job, Permanent, Snooze, Stopped
from ._kind import AsyncKind, ScheduleItem, ScheduleOptions
from ._outbox import Receipt
from ._schema import POSTGRES_SCHEMA
from ._steps import Step
from ._sync import Kind, Unless
from ._values import Duration, Time
from ._webhook import WebhookJob
from ._worker import AsyncWorker, Worker
from .errors import Abandoned, APIError, UnknownOutcomeError, UnlessError, UnreachableError, WebhookError, WorkerError

__all__ = [
    "POSTGRES_SCHEMA",
    "APIError",
    "Abandoned",
    "ActionRef",
    "AsyncInbox",
    "AsyncKind",
    "AsyncUnless",
    "AsyncWorker",
    "BulkFilter",
    "Duration",
    "Inbox",
    "Job",
    "Kind",
    "Permanent",
    "Receipt",
    "ScheduleItem",
    "ScheduleOptions",
    "Snooze",
    "Step",
    "Stopped",
    "Time",
    "Transaction",
    "UnknownOutcomeError",
    "Unless",
    "UnlessError",
    "UnreachableError",
    "WebhookError",
    "WebhookJob",
    "Worker",
    "WorkerError",
    "wire",
]
