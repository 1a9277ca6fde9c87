package wire

// Why says why an action has not run, or never did.
type Why struct {
	Cause Cause `json:"cause"`
	// Text is one sentence. Its times are in RFC 3339 and UTC.
	Text string `json:"text"`
}

// String gives the cause and the text.
func (w Why) String() string { return string(w.Cause) + ": " + w.Text }

// Cause is what keeps an action from running.
type Cause string

// The action's time has not come.
const (
	CauseNotDue          Cause = "not_due"
	CauseCountdownPaused Cause = "countdown_paused"
	CauseWindow          Cause = "window"
	CauseGrace           Cause = "grace"
	CauseBackoff         Cause = "backoff"
	CauseSnoozed         Cause = "snoozed"
)

// The action is held up.
const (
	CauseSeriesPaused  Cause = "series_paused"
	CauseHeld          Cause = "held"
	CausePaused        Cause = "paused"
	CauseUnhandled     Cause = "unhandled"
	CauseRetryAfter    Cause = "retry_after"
	CauseSource        Cause = "source"
	CauseEarlierAction Cause = "earlier_action"
	CauseStorageFull   Cause = "storage_full"
	CauseRate          Cause = "rate"
	CauseConcurrency   Cause = "concurrency"
	CauseBacklog       Cause = "backlog"
	CauseUnknown       Cause = "unknown"
)

// The action has ended, or is parked.
const (
	CauseDeadline  Cause = "deadline"
	CauseCatchUp   Cause = "catch_up"
	CauseReplaced  Cause = "replaced"
	CauseSkipped   Cause = "skipped"
	CauseCancelled Cause = "cancelled"
	CauseFailed    Cause = "failed"
)
