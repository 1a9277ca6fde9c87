"""The server's answers. A test holds them to the OpenAPI document, which describes every field.

A payload here is raw JSON, which its kind's `decode` reads.
"""

from typing import Literal, TypeAlias

from msgspec import Raw, Struct, field

from ._values import Time

State: TypeAlias = Literal[
    "waiting",
    "started",
    "retrying",
    "compensating",
    "failed",
    "compensation_failed",
    "completed",
    "cancelled",
    "missed",
    "aborted",
    "compensated",
]
SeriesState: TypeAlias = Literal["active", "paused", "ended"]
Mode: TypeAlias = Literal["replace", "add", "keep", "debounce"]
CatchUp: TypeAlias = Literal["latest", "all"]
EventType: TypeAlias = Literal[
    "TaskScheduled",
    "TaskRescheduled",
    "TaskDebounced",
    "TaskUpdated",
    "TaskCancelled",
    "TaskMissed",
    "TaskStarted",
    "TaskProgressed",
    "TaskCompleted",
    "TaskDeferred",
    "TaskFailed",
    "TaskRetried",
    "TaskExpedited",
    "TaskStopRequested",
    "TaskAborted",
    "CompensationRequested",
    "CompensationStarted",
    "CompensationDeferred",
    "CompensationCompleted",
    "CompensationFailed",
    "CompensationRetried",
    "CancelRecorded",
    "TimelineErased",
    "SeriesDeclared",
    "SeriesRedeclared",
    "SeriesPaused",
    "SeriesResumed",
    "SeriesCancelled",
    "SeriesEnded",
    "SkipRecorded",
    "OccurrencesLeftOut",
]


class Action(Struct, frozen=True, kw_only=True):
    """One scheduled execution. `business_key` names its effect."""

    id: str
    kind: str
    key: str
    state: State
    issued_at: Time
    due_at: Time
    business_key: str
    attempt: int
    last_error: str
    next_at: Time | None = None
    settled_at: Time | None = None
    undoable: bool = False
    superseded: bool = False
    snoozed_since: Time | None = None
    snooze_cause: str | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    encrypted: bool = False
    payload: Raw = field(default_factory=Raw)
    series_id: str | None = None


class Recurrence(Struct, frozen=True, kw_only=True):
    """When a series fires."""

    cron: str | None = None
    every: str | None = None
    tz: str | None = None
    at: Time | None = None
    until: Time | None = None
    catch_up: CatchUp | None = None
    jitter: str | None = None


class Series(Struct, frozen=True, kw_only=True):
    """A rule that makes actions."""

    id: str
    kind: str
    key: str
    state: SeriesState
    cron: str | None = None
    every: str | None = None
    tz: str | None = None
    at: Time | None = None
    until: Time | None = None
    catch_up: CatchUp | None = None
    jitter: str | None = None
    issued_at: Time
    next_due_at: Time | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    encrypted: bool = False
    payload: Raw = field(default_factory=Raw)


class Problem(Struct, frozen=True, kw_only=True):
    """Why the server refused a request."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    field: str | None = None
    id: str | None = None
    issued_at: Time | None = None


class ScheduleResult(Struct, frozen=True, kw_only=True):
    """`action` is None after "stale"."""

    outcome: Literal["scheduled", "duplicate", "cancelled", "stale"]
    action: Action | None
    replaced: list[Action]
    handled: bool | None = None
    series: Series | None = None


class ItemResult(Struct, frozen=True, kw_only=True):
    """One item's result or error."""

    outcome: Literal["scheduled", "duplicate", "cancelled", "stale"] | None = None
    action: Action | None = None
    replaced: list[Action] = field(default_factory=list)
    error: Problem | None = None
    handled: bool | None = None
    series: Series | None = None


class BatchResult(Struct, frozen=True, kw_only=True):
    """The results of a batch, in its order."""

    results: list[ItemResult]


class Result(Struct, frozen=True, kw_only=True):
    """What a command did to one action."""

    outcome: Literal[
        "rescheduled",
        "updated",
        "retried",
        "erased",
        "cancelled",
        "stopping",
        "compensating",
        "too_late",
        "duplicate",
        "not_compensable",
        "not_found",
    ]
    action: Action | None


class CancelResult(Struct, frozen=True, kw_only=True):
    """The final answer to a cancel. The actions in `spared` will still run."""

    outcome: Literal["cancelled", "too_late", "stopping", "compensating", "registered"]
    actions: list[Result]
    spared: list[Action]
    series_ended: bool


class SkipResult(Struct, frozen=True, kw_only=True):
    """What became of the occurrence at `at`."""

    outcome: Literal["cancelled", "too_late", "not_found"]
    at: Time | None = None
    action: Action | None


class PreviewResult(Struct, frozen=True, kw_only=True):
    """The times at which a rule would fire."""

    times: list[Time]


class PauseResult(Struct, frozen=True, kw_only=True):
    """Whether a kind or a series is now paused."""

    kind: str
    paused: bool
    key: str | None = None
    outcome: Literal["paused", "resumed", "not_found"] | None = None
    series: Series | None = None


class CleaningPauseResult(Struct, frozen=True, kw_only=True):
    """Whether cleaning is now paused."""

    paused: bool
    until: Time | None = None


class Operation(Struct, frozen=True, kw_only=True):
    """The progress of a cancel-all or an erase-all."""

    id: str
    done: bool
    outcomes: dict[str, int]
    issued_at: Time


class Status(Struct, frozen=True, kw_only=True):
    """The server's condition."""

    status: Literal["ok", "repairing"]


class Event(Struct, frozen=True, kw_only=True):
    """One thing that happened to a key."""

    type: EventType
    action_id: str
    at: Time
    issued_at: Time | None = None
    due_at: Time | None = None
    next_at: Time | None = None
    mode: Mode | None = None
    grace: str | None = None
    start_within: str | None = None
    attempt: int | None = None
    reason: str | None = None
    error: str | None = None
    outcome: Literal["cancelled", "too_late", "stopping", "compensating", "registered"] | None = None
    force: bool = False
    seal: bool = False
    undo: bool = False
    give_up_after: str | None = None
    max_wait: str | None = None
    series_id: str | None = None
    recurrence: Recurrence | None = None
    through: Time | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    count: int | None = None


class Timeline(Struct, frozen=True, kw_only=True):
    """All that a key remembers, oldest first."""

    actions: list[Action]
    events: list[Event]
    series: Series | None
    skips: list[Time]
    paused: bool
    handled: bool | None = None


class Page(Struct, frozen=True, kw_only=True):
    """A page of actions."""

    actions: list[Action]
    next_cursor: str
    catching_up: bool = False


class ErrorGroup(Struct, frozen=True, kw_only=True):
    """The actions of one kind whose last errors differ only in keys, ids and numbers."""

    id: str
    kind: str
    error: str
    count: int
    states: dict[str, int]


class ErrorGroups(Struct, frozen=True, kw_only=True):
    """The largest groups of errors. `others` counts the actions of the groups that are not listed."""

    groups: list[ErrorGroup]
    others: int
    partial: bool = False
    catching_up: bool = False


class FoundKey(Struct, frozen=True, kw_only=True):
    """A kind that has something on record under the key."""

    kind: str
    key: str


class FoundKeys(Struct, frozen=True, kw_only=True):
    """The answer to a search for a key."""

    keys: list[FoundKey]
    catching_up: bool = False


class SeriesPage(Struct, frozen=True, kw_only=True):
    """A page of series."""

    series: list[Series]
    next_cursor: str
    catching_up: bool = False


class Bucket(Struct, frozen=True, kw_only=True):
    """One bar of a histogram."""

    up_to: str | None
    count: int


class Snoozed(Struct, frozen=True, kw_only=True):
    """The actions that keep snoozing."""

    count: int
    key: str
    since: Time
    cause: str | None = None


class TenantStats(Struct, frozen=True, kw_only=True):
    """A tenant's backlog."""

    tenant: str
    backlog: int
    backlog_age: str


class KindStats(Struct, frozen=True, kw_only=True):
    """A kind's counts and backlog."""

    kind: str
    paused: bool
    handled: bool | None = None
    status: Literal["unhandled", "paused", "failing", "falling_behind", "snoozing", "draining", "ok"]
    counts: dict[str, int]
    backlog: int
    backlog_age: str
    blocked: int
    drain_rate: float
    arrival_rate: float
    completion_rate: float
    failure_rate: float
    time_to_drain: str | None
    tenants: list[TenantStats] = field(default_factory=list)
    snoozed: Snoozed | None = None
    due_next: list[Bucket]
    lateness: list[Bucket]


class Storage(Struct, frozen=True, kw_only=True):
    """How full the log is."""

    used_bytes: int
    limit_bytes: int | None
    oldest_record_age: str | None


class Trouble(Struct, frozen=True, kw_only=True):
    """Something that is wrong with the namespace, and what to do."""

    cause: str
    detail: str


class Minute(Struct, frozen=True, kw_only=True):
    """The attempts that ended in a minute. `backlog` is None if it is not known."""

    at: Time
    completed: int
    failed: int
    backlog: int | None


class History(Struct, frozen=True, kw_only=True):
    """The last hour, oldest first."""

    minutes: list[Minute]
    catching_up: bool = False


class Stats(Struct, frozen=True, kw_only=True):
    """The figures of every kind."""

    now: Time
    catching_up: bool
    kinds: list[KindStats]
    storage: Storage | None = None
    troubles: list[Trouble]


class StreamEvent(Event, frozen=True, kw_only=True):
    """An event from `events`. Give its `cursor` to resume after it."""

    kind: str
    key: str
    state: State | None = None
    cursor: str = ""


class TimeResult(Struct, frozen=True, kw_only=True):
    """A reading of the scheduler's clock."""

    now: Time


class Job(Struct, frozen=True, kw_only=True):
    """An attempt that a worker has claimed."""

    token: str
    action: Action
    payload: Raw
    lease_until: Time
    traceparent: str | None = None
    tracestate: str | None = None
    baggage: str | None = None


class ClaimResult(Struct, frozen=True, kw_only=True):
    """The jobs that a claim got, if any."""

    jobs: list[Job]


class JobStatus(Struct, frozen=True, kw_only=True):
    """Whether a job may go on."""

    token: str
    status: Literal["running", "stop", "lost"]
    lease_until: Time | None = None


class HeartbeatResult(Struct, frozen=True, kw_only=True):
    """The status of each token, in the request's order."""

    jobs: list[JobStatus]


class FinishResult(Struct, frozen=True, kw_only=True):
    """Whether a job's result was recorded."""

    outcome: Literal["recorded", "lost"]
    action: Action | None
