"""The server's answers. generate.py writes this file from server/openapi.json, so do not edit it.

That document describes every field. A payload here is raw JSON, which its kind's `decode` reads.
"""

from typing import Any, Literal, TypeAlias

from msgspec import Raw, Struct, field

from unless._values import Time


class Problem(Struct, frozen=True, kw_only=True):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    field: str | None = None
    id: str | None = None
    issued_at: Time | None = None


Mode: TypeAlias = Literal["replace", "add", "keep", "debounce", "digest"]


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


CatchUp: TypeAlias = Literal["latest", "all"]


class Recurrence(Struct, frozen=True, kw_only=True):
    """When the occurrences of a series are due. It has one of cron, rrule and every."""

    cron: str | None = None
    rrule: str | None = None
    every: str | None = None
    tz: str | None = None
    at: Time | None = None
    until: Time | None = None
    count: int | None = None
    catch_up: CatchUp | None = None
    jitter: str | None = None


Priority: TypeAlias = Literal["high", "normal", "low"]


LeftCause: TypeAlias = Literal[
    "needs_force",
    "parked",
    "later",
    "replaced",
    "superseded",
    "deadline",
    "already_ended",
    "other_state",
    "series_goes_on",
]


class BulkLeft(Struct, frozen=True, kw_only=True):
    cause: LeftCause
    count: int
    text: str


class KindRequest(Struct, frozen=True, kw_only=True):
    kind: str
    tenant: str | None = None
    key: str | None = None
    for_: str | None = field(name="for", default=None)
    issued_at: Time | None = None
    series: bool = False


class Next(Struct, frozen=True, kw_only=True):
    """What the command is about will not run when it is due."""

    cause: str
    text: str
    resume: KindRequest | None = None


class BulkReport(Struct, frozen=True, kw_only=True):
    type: Literal["progress", "end"]
    id: str
    dry_run: bool
    done: int
    total: int
    cancelled: int
    skipped: int
    stopped: int
    ended: int
    retried: int
    left: int
    causes: list[BulkLeft]
    errors: int
    first_error: str | None = None
    as_of: str | None = None
    needs_all: bool = False
    durable: bool = False
    operation: str | None = None
    catching_up: bool = False
    next: Next | None = None
    unfinished: str | None = None


class Why(Struct, frozen=True, kw_only=True):
    """Why an action has not run, or never did. An action that is running or has succeeded has none."""

    cause: str
    text: str


class Action(Struct, frozen=True, kw_only=True):
    """One scheduled execution. Only a timeline shows its payload and its output."""

    id: str
    kind: str
    key: str
    state: State
    issued_at: Time
    due_at: Time
    version: int
    business_key: str
    attempt: int
    last_error: str
    next_at: Time | None = None
    settled_at: Time | None = None
    superseded: bool = False
    why: Why | None = None
    undoable: bool = False
    snoozed_since: Time | None = None
    paused_until: Time | None = None
    snooze_cause: str | None = None
    window: str | None = None
    tz: str | None = None
    asked_at: Time | None = None
    items: int | None = None
    item_ids: list[str] = field(default_factory=list)
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    priority: Priority | None = None
    encrypted: bool = False
    payload: Raw = field(default_factory=Raw)
    output_encrypted: bool = False
    output: Raw = field(default_factory=Raw)
    series_id: str | None = None
    step: int | None = None
    steps: int | None = None


SeriesState: TypeAlias = Literal["active", "paused", "ended"]


class Series(Struct, frozen=True, kw_only=True):
    """A key's repeating schedule. Only a timeline shows its payload."""

    id: str
    kind: str
    key: str
    state: SeriesState
    issued_at: Time
    cron: str | None = None
    rrule: str | None = None
    every: str | None = None
    tz: str | None = None
    at: Time | None = None
    until: Time | None = None
    count: int | None = None
    catch_up: CatchUp | None = None
    jitter: str | None = None
    redeclared: bool = False
    sealed: bool = False
    next_due_at: Time | None = None
    last_due_at: Time | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    priority: Priority | None = None
    encrypted: bool = False
    payload: Raw = field(default_factory=Raw)


class ScheduleResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["scheduled", "duplicate", "cancelled", "stale"]
    action: Action | None
    replaced: list[Action]
    spared: list[Action]
    next: Next | None = None
    handled: bool | None = None
    series: Series | None = None
    actions: list[Action] = field(default_factory=list)


class ItemResult(Struct, frozen=True, kw_only=True):
    """Either error, or the other fields."""

    handled: bool | None = None
    next: Next | None = None
    outcome: Literal["scheduled", "duplicate", "cancelled", "stale"] | None = None
    action: Action | None = None
    replaced: list[Action] = field(default_factory=list)
    spared: list[Action] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    error: Problem | None = None
    series: Series | None = None


class BatchResult(Struct, frozen=True, kw_only=True):
    results: list[ItemResult]


class Result(Struct, frozen=True, kw_only=True):
    outcome: Literal[
        "rescheduled",
        "updated",
        "conflict",
        "retried",
        "superseded",
        "cancelled",
        "stopping",
        "compensating",
        "too_late",
        "duplicate",
        "not_compensable",
        "not_found",
    ]
    action: Action | None
    next: Next | None = None


class CancelResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["cancelled", "too_late", "stopping", "compensating", "registered"]
    actions: list[Result]
    spared: list[Action]
    series_ended: bool
    will_run: bool


class Operation(Struct, frozen=True, kw_only=True):
    id: str
    done: bool
    outcomes: dict[str, int]
    issued_at: Time


class Status(Struct, frozen=True, kw_only=True):
    status: Literal["ok", "repairing", "stopping"]


class RuleResult(Struct, frozen=True, kw_only=True):
    kind: str
    do: Literal["schedule", "cancel", "cancel_all", "pause", "resume"] | None = None
    key: str | None = None
    outcome: (
        Literal["scheduled", "duplicate", "stale", "cancelled", "registered", "too_late", "stopping", "compensating"]
        | None
    ) = None
    set_aside: str | None = None


class EventResult(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    matched: bool
    results: list[RuleResult]


class IngestResult(Struct, frozen=True, kw_only=True):
    events: list[EventResult]


class SkipResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["cancelled", "too_late", "not_found"]
    action: Action | None
    at: Time | None = None


class PreviewResult(Struct, frozen=True, kw_only=True):
    times: list[Time]


class EraseResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["erased", "too_late", "not_found"]
    action: Action | None
    spared: list[Action]


class PauseResult(Struct, frozen=True, kw_only=True):
    kind: str
    paused: bool
    key: str | None = None
    outcome: Literal["paused", "resumed", "too_late", "registered", "stale", "not_found"] | None = None
    next: Next | None = None
    actions: list[Action] = field(default_factory=list)
    series: Series | None = None


class CleaningPauseResult(Struct, frozen=True, kw_only=True):
    paused: bool
    until: Time | None = None


class EncryptionResult(Struct, frozen=True, kw_only=True):
    required: bool


class OutboxRow(Struct, frozen=True, kw_only=True):
    """A row of the outbox that is parked, or waits for a retry."""

    row: int
    parked: bool
    attempts: int
    error: str
    operation: str
    kind: str
    key: str
    command: str
    payload: str | None = None
    encrypted: bool = False


class OutboxPage(Struct, frozen=True, kw_only=True):
    rows: list[OutboxRow]
    next_cursor: str


class DiscardResult(Struct, frozen=True, kw_only=True):
    discarded: bool


class Job(Struct, frozen=True, kw_only=True):
    token: str
    action: Action
    payload: Raw
    lease_until: Time
    traceparent: str | None = None
    tracestate: str | None = None
    baggage: str | None = None


class ClaimResult(Struct, frozen=True, kw_only=True):
    jobs: list[Job]


class JobStatus(Struct, frozen=True, kw_only=True):
    token: str
    status: Literal["running", "stop", "lost"]
    lease_until: Time | None = None


class HeartbeatResult(Struct, frozen=True, kw_only=True):
    jobs: list[JobStatus]


class FinishResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["recorded", "lost"]
    action: Action | None


class TimeResult(Struct, frozen=True, kw_only=True):
    now: Time
    fake: bool = False
    stamp: Time | None = None
    resets: int | None = None


class FailedAttempt(Struct, frozen=True, kw_only=True):
    kind: str
    key: str
    attempt: int
    at: Time
    error: str


class AdvanceResult(Struct, frozen=True, kw_only=True):
    now: Time
    failures: list[FailedAttempt]
    unclaimed: list[str]


class ResetResult(Struct, frozen=True, kw_only=True):
    now: Time


class ImportOutcome(Struct, frozen=True, kw_only=True):
    """Either outcome or error."""

    outcome: Literal["scheduled", "duplicate", "cancelled", "stale", "superseded"] | None = None
    error: Problem | None = None


class ImportResult(Struct, frozen=True, kw_only=True):
    results: list[ImportOutcome]


class ActionSummary(Struct, frozen=True, kw_only=True):
    id: str
    state: State
    version: int
    issued_at: Time
    due_at: Time
    series_id: str | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    priority: Priority | None = None
    asked_at: Time | None = None
    payload_sha256: str | None = None


class KeySummary(Struct, frozen=True, kw_only=True):
    actions: list[ActionSummary]
    cancelled_at: Time | None = None


class LookupResult(Struct, frozen=True, kw_only=True):
    keys: list[KeySummary]


class RawRecord(Struct, frozen=True, kw_only=True):
    shard: int
    seq: int
    document: dict[str, Any]
    data_bytes: int


class ComingTime(Struct, frozen=True, kw_only=True):
    """An occurrence that has not started."""

    due_at: Time
    action_id: str | None = None
    moved_from: Time | None = None
    skipped: bool = False
    overdue: bool = False


class DueSeries(Struct, frozen=True, kw_only=True):
    """An active series, with its first occurrence in the range that is not yet an action."""

    kind: str
    key: str
    due_at: Time


class Page(Struct, frozen=True, kw_only=True):
    actions: list[Action]
    next_cursor: str
    catching_up: bool = False
    series: list[DueSeries] = field(default_factory=list)
    more_series: bool = False


class ErrorGroup(Struct, frozen=True, kw_only=True):
    """The actions of one kind whose last errors differ only in keys, ids and numbers."""

    id: str
    kind: str
    error: str
    count: int
    states: dict[str, int]


class ErrorGroups(Struct, frozen=True, kw_only=True):
    groups: list[ErrorGroup]
    others: int
    partial: bool = False
    catching_up: bool = False


class FoundKey(Struct, frozen=True, kw_only=True):
    kind: str
    key: str


class FoundKeys(Struct, frozen=True, kw_only=True):
    keys: list[FoundKey]
    catching_up: bool = False


class SeriesPage(Struct, frozen=True, kw_only=True):
    series: list[Series]
    next_cursor: str
    catching_up: bool = False


class ErasedKey(Struct, frozen=True, kw_only=True):
    kind: str
    key: str
    erased: list[Action]
    spared: list[Action]
    series: Series | None = None


class ErasePreview(Struct, frozen=True, kw_only=True):
    keys: list[ErasedKey]
    next_cursor: str


class AwaitResult(Struct, frozen=True, kw_only=True):
    done: bool
    action: Action | None
    output: Raw
    output_withheld: bool = False
    output_encrypted: bool = False


class Concern(Struct, frozen=True, kw_only=True):
    """One reason why a kind needs attention."""

    cause: Literal[
        "unhandled", "paused", "failing", "falling_behind", "stuck", "flooded", "late", "held", "snoozing", "parked"
    ]
    text: str
    tenant: str | None = None


class TenantStats(Struct, frozen=True, kw_only=True):
    tenant: str
    backlog: int
    backlog_age: str


class Snoozed(Struct, frozen=True, kw_only=True):
    """A kind's actions that are snoozing. Absent if there are none. The key, time and cause are those of the one that has been snoozing longest."""

    count: int
    key: str
    since: Time
    cause: str | None = None


class Bucket(Struct, frozen=True, kw_only=True):
    up_to: str | None
    count: int


class KindStats(Struct, frozen=True, kw_only=True):
    kind: str
    paused: bool
    status: Literal[
        "unhandled",
        "paused",
        "failing",
        "falling_behind",
        "stuck",
        "flooded",
        "late",
        "held",
        "snoozing",
        "draining",
        "ok",
    ]
    counts: dict[str, int]
    backlog: int
    backlog_age: str
    drain_rate: float
    arrival_rate: float
    completion_rate: float
    failure_rate: float
    blocked: int
    time_to_drain: str | None
    due_next: list[Bucket]
    lateness: list[Bucket]
    handled: bool | None = None
    attention: list[Concern] = field(default_factory=list)
    tenants: list[TenantStats] = field(default_factory=list)
    snoozed: Snoozed | None = None


class Storage(Struct, frozen=True, kw_only=True):
    """What the namespace keeps on the broker. The stats lack it if the broker did not answer in time."""

    used_bytes: int
    limit_bytes: int | None
    oldest_record_age: str | None


class Node(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["current", "behind", "unreachable"]
    leads: int


class ShardCopies(Struct, frozen=True, kw_only=True):
    copies: int
    current: int


class Cluster(Struct, frozen=True, kw_only=True):
    """How the copies of the log stand. Absent on a single broker."""

    summary: str
    nodes: list[Node]
    shards: list[ShardCopies]


class AsideEvent(Struct, frozen=True, kw_only=True):
    at: Time
    type: str
    cause: str
    seq: int | None = None
    id: str | None = None


class SourceStats(Struct, frozen=True, kw_only=True):
    """How far one kind has read a source. Posted events have the source http, and no stream."""

    source: str
    kind: str
    unread: int
    retrying: int
    dropped: int
    set_aside: int
    recent: list[AsideEvent]
    stream: str | None = None
    problem: str | None = None


class FailingEvent(Struct, frozen=True, kw_only=True):
    """The oldest event that a subscription's target has not taken."""

    id: str
    kind: str
    type: str
    at: Time
    tries: int
    error: str


class SubscriptionStats(Struct, frozen=True, kw_only=True):
    """How far a subscription is behind, whichever servers do its work."""

    name: str
    unread: int
    lag: str
    failing: FailingEvent | None = None
    gap_at: Time | None = None


class UnrelayedRows(Struct, frozen=True, kw_only=True):
    """The rows of a namespace that have lain untouched for over a minute."""

    namespace: str
    rows: int


class OutboxStats(Struct, frozen=True, kw_only=True):
    """The rows in the outbox that this server relays. A token that is limited to kinds gets the counts of those."""

    waiting: int
    retrying: int
    oldest_age: str
    parked: int
    parked_cancels: int
    unrelayed: list[UnrelayedRows] = field(default_factory=list)
    problem: str | None = None


class Caller(Struct, frozen=True, kw_only=True):
    """What the request's token may do. Absent for a caller who may do everything."""

    token: str
    roles: list[str]
    kinds: list[str] = field(default_factory=list)


class Trouble(Struct, frozen=True, kw_only=True):
    cause: str
    detail: str


class Stats(Struct, frozen=True, kw_only=True):
    now: Time
    catching_up: bool
    kinds: list[KindStats]
    troubles: list[Trouble]
    storage: Storage | None = None
    cluster: Cluster | None = None
    sources: list[SourceStats] = field(default_factory=list)
    subscriptions: list[SubscriptionStats] = field(default_factory=list)
    outbox: OutboxStats | None = None
    caller: Caller | None = None


class Minute(Struct, frozen=True, kw_only=True):
    at: Time
    completed: int
    failed: int
    backlog: int | None


class History(Struct, frozen=True, kw_only=True):
    minutes: list[Minute]
    catching_up: bool = False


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
    "TaskPostponed",
    "TaskStopRequested",
    "TaskAborted",
    "CompensationRequested",
    "CompensationStarted",
    "CompensationDeferred",
    "CompensationCompleted",
    "CompensationFailed",
    "CompensationRetried",
    "CancelRecorded",
    "PauseRecorded",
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


class StreamEvent(Struct, frozen=True, kw_only=True):
    """The data of a server-sent event. Its state is the action's after the whole command."""

    kind: str
    key: str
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
    for_: str | None = field(name="for", default=None)
    paused_until: Time | None = None
    force: bool = False
    seal: bool = False
    undo: bool = False
    state: State | None = None
    give_up_after: str | None = None
    item: str | None = None
    max_items: int | None = None
    max_wait: str | None = None
    window: str | None = None
    tz: str | None = None
    asked_at: Time | None = None
    series_id: str | None = None
    recurrence: Recurrence | None = None
    through: Time | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    priority: Priority | None = None
    count: int | None = None
    step: int | None = None
    steps: int | None = None
    cursor: str = ""


class Event(Struct, frozen=True, kw_only=True):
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
    for_: str | None = field(name="for", default=None)
    paused_until: Time | None = None
    force: bool = False
    seal: bool = False
    undo: bool = False
    give_up_after: str | None = None
    item: str | None = None
    max_items: int | None = None
    max_wait: str | None = None
    window: str | None = None
    tz: str | None = None
    asked_at: Time | None = None
    series_id: str | None = None
    recurrence: Recurrence | None = None
    through: Time | None = None
    tenant: str | None = None
    tags: list[str] = field(default_factory=list)
    priority: Priority | None = None
    count: int | None = None
    step: int | None = None
    steps: int | None = None


class Timeline(Struct, frozen=True, kw_only=True):
    """The lists are oldest first, and empty for an unknown key."""

    paused: bool
    actions: list[Action]
    events: list[Event]
    series: Series | None
    skips: list[Time]
    records: list[RawRecord] = field(default_factory=list)
    handled: bool | None = None
    coming: list[ComingTime] = field(default_factory=list)
    more_overdue: int | None = None
    stray_skips: list[Time] = field(default_factory=list)
