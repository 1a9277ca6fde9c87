package projections

import (
	"math"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// Status sums up how a kind stands. A kind has the first of the values below that fits.
type Status string

const (
	// StatusUnhandled says that no process handles the kind.
	StatusUnhandled Status = "unhandled"
	// StatusPaused says that it is paused.
	StatusPaused Status = "paused"
	// StatusFailing says that most of its latest attempts failed, and that it has not recovered since.
	StatusFailing Status = "failing"
	// StatusFallingBehind says that its backlog is not shrinking.
	StatusFallingBehind Status = "falling_behind"
	// StatusSnoozing says that an action has been snoozing for ten minutes or more.
	StatusSnoozing Status = "snoozing"
	// StatusDraining says that it is working off a backlog.
	StatusDraining Status = "draining"
	// StatusOK says that nothing is wrong.
	StatusOK Status = "ok"
)

func statuses() []Status {
	return []Status{StatusUnhandled, StatusPaused, StatusFailing, StatusFallingBehind, StatusSnoozing, StatusDraining, StatusOK}
}

const (
	// A backlog that is younger than settledAfter is the usual wait for a worker, and too young to measure.
	settledAfter = 2 * time.Second
	// stalledAfter is how old a backlog from which nothing starts must be to count as falling behind.
	stalledAfter  = 30 * time.Second
	endlessSnooze = 10 * time.Minute
	// A backlog shrinks only if arrivals are below this share of the drain rate. Any closer is within the error of the rates.
	shrinkingBelow = 0.95
)

// activity is what has lately happened to a kind's attempts.
type activity struct {
	arrivals, starts, completions, failures meter
	latest                                  latestEndings
}

// note counts the events of one record, and returns the attempts that ended in them.
func (a *activity) note(key keyHash, events []action.Event) (ended []ending) {
	for _, event := range events {
		switch {
		case event.Type == action.TaskStarted || event.Type == action.CompensationStarted:
			a.starts.add(event.At)
		case attemptSucceeded(event):
			e := ending{key: key, at: event.At}
			a.completions.add(e.at)
			a.latest.add(e)
			ended = append(ended, e)
		case attemptFailed(event):
			e := ending{key: key, at: event.At, failed: true}
			a.failures.add(e.at)
			a.latest.add(e)
			ended = append(ended, e)
		case event.Type == action.TimelineErased:
			a.latest.erase(key)
		}
	}
	return ended
}

// failing needs something left to mend: an action that has failed, or a latest attempt that just did.
func (a *activity) failing(f *KindStats, now time.Time) bool {
	unmended := f.Counts[action.StateFailed] + f.Counts[action.StateCompensationFailed] + max(0, f.Counts[action.StateRetrying]-f.Snoozed)
	return a.latest.mostlyFailed() && (unmended > 0 || a.latest[0].failed && now.Sub(a.latest[0].at) < longestSilence)
}

// judge fills in the rates, the status and the time to drain. Waited is the age of the backlog that is not blocked.
func (a *activity) judge(f *KindStats, now time.Time, waited time.Duration) {
	var since time.Time
	if waited >= time.Second {
		since = now.Add(-waited)
	}
	f.DrainRate = a.starts.recent(now, since).perSecond(now)
	f.CompletionRate = a.completions.recent(now, since).perSecond(now)
	f.FailureRate = a.failures.recent(now, since).perSecond(now)
	f.ArrivalRate = a.arrivals.recent(now, since).from(since).steadyPerSecond(now)

	behind, shrinking := waited >= settledAfter, f.ArrivalRate < shrinkingBelow*f.DrainRate
	switch {
	case f.Handled != nil && !*f.Handled:
		f.Status = StatusUnhandled
	case f.Paused:
		f.Status = StatusPaused
	case a.failing(f, now):
		f.Status = StatusFailing
	case behind && !shrinking && (f.ArrivalRate > 0 || waited >= stalledAfter):
		f.Status = StatusFallingBehind
	default:
		f.Status = StatusOK
		if f.SnoozeAge >= endlessSnooze {
			f.Status = StatusSnoozing
		} else if behind {
			f.Status = StatusDraining
		}
		if behind && shrinking {
			seconds := float64(f.Backlog-f.Blocked) / (f.DrainRate - f.ArrivalRate)
			f.TimeToDrain = time.Duration(min(seconds*float64(time.Second), math.MaxInt64/2))
		}
	}
}

// attemptSucceeded reports whether an event ends an attempt, of the handler or the undo, that succeeded.
func attemptSucceeded(e action.Event) bool {
	return e.Type == action.TaskCompleted || e.Type == action.CompensationCompleted
}

// attemptFailed reports whether an event ends an attempt that failed or was lost.
// A snooze or a shutdown is no failure.
func attemptFailed(e action.Event) bool {
	if e.Type == action.TaskDeferred || e.Type == action.CompensationDeferred {
		return e.Reason != string(rules.EndSnooze) && e.Reason != string(rules.EndShutdown)
	}
	return e.Type == action.TaskFailed || e.Type == action.CompensationFailed
}
