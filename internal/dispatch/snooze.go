package dispatch

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/unless/unless/action"
)

// logSnoozesEvery bounds the log's lines for one kind, whose every action may snooze every second.
const logSnoozesEvery = time.Minute

// SnoozeError runs an action again later, without using up an attempt.
type SnoozeError struct{ For time.Duration }

func (e *SnoozeError) Error() string { return "snoozed for " + e.For.String() }

// causeIn returns what the handler wrapped round the snooze or joined with it. The
// snooze's own words are left in only where they are in the middle of the text.
func (e *SnoozeError) causeIn(err error) string {
	const separators = ":;, \n"
	text := err.Error()
	if cause, ok := strings.CutSuffix(text, e.Error()); ok {
		return strings.TrimRight(cause, separators)
	}
	if cause, ok := strings.CutPrefix(text, e.Error()); ok {
		return strings.TrimLeft(cause, separators)
	}
	return text
}

// snoozeLog counts a kind's snoozes between the lines that tell of them.
type snoozeLog struct {
	mu       sync.Mutex
	loggedAt time.Time
	count    int
}

// add counts a snooze. If a line is due, it returns the number since the last line, and otherwise 0.
func (l *snoozeLog) add(now time.Time) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if now.Sub(l.loggedAt).Abs() >= logSnoozesEvery {
		count, l.count, l.loggedAt = l.count, 0, now
	}
	return count
}

// logSnooze tells of a snooze that has a cause. One without is the handler's ordinary way to wait.
func (a *Attempt) logSnooze(ctx context.Context, snoozed action.Action) {
	if snoozed.SnoozeCause == "" {
		return
	}
	w := a.pool.worker
	now := w.Clock.Now()
	if count := a.pool.snoozes.add(now); count > 0 {
		w.Namespace.Logger.WarnContext(ctx, "an action is snoozed", a.logArgs(
			"cause", snoozed.SnoozeCause, "snoozed_for", max(0, now.Sub(snoozed.SnoozedSince)).Round(time.Second), "snoozes_of_kind", count)...)
	}
}
