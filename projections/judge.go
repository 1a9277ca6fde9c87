package projections

import (
	"math"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
)

const (
	// A backlog that is younger than settledAfter is the usual wait for a worker, and too young to measure.
	settledAfter = 2 * time.Second
	// stalledAfter is how old a backlog from which nothing starts must be to count as falling behind.
	stalledAfter  = 30 * time.Second
	endlessSnooze = 10 * time.Minute
	stuckAfter    = 3 * time.Minute
	// A backlog is late from lateAfter on. One that a rate or the order of a key explains has until longOverdue.
	lateAfter   = 10 * time.Minute
	longOverdue = time.Hour
	// A flood is a tenant's backlog of this size and age, if it is most of the kind's.
	floodSize  = 50
	floodAfter = time.Minute
	// A wait of up to this many turns under a rate says nothing of the load.
	usualTurns = 5
	// A backlog shrinks only if arrivals are below this share of the drain rate. Any closer is within the error of the rates.
	shrinkingBelow = 0.95
)

// measure fills in the rates. Waited is the age of the backlog that could start.
func (a *activity) measure(f *KindStats, limits broker.KindLimits, now time.Time, waited time.Duration) {
	var since time.Time
	if waited >= time.Second {
		since = now.Add(-waited)
	}
	f.DrainRate = a.starts.recent(now, since).perSecond(now)
	f.CompletionRate = a.completions.recent(now, since).perSecond(now)
	f.FailureRate = a.failures.recent(now, since).perSecond(now)
	f.ArrivalRate = a.arrivals.recent(now, since).from(since).steadyPerSecond(now)

	interval := max(limits.Interval, limits.TenantInterval)
	// A worker that pulls has no free slot between its claims, so the last start is evidence too.
	sinceStart := now.Sub(a.starts.last())
	withinTurn := sinceStart < interval || limits.Spare && sinceStart < interval+settledAfter
	slow := interval > stalledAfter
	f.AtRate = waited > 0 && !f.stopped() && interval > 0 && (limits.Throttled || withinTurn && (limits.Spare || slow))
	if f.AtRate && limits.Interval > shortestSilence && f.DrainRate == 0 {
		// The starts are too far apart to measure.
		f.DrainRate = 1 / limits.Interval.Seconds()
	}
}

func (f *KindStats) unhandled() bool { return f.Handled != nil && !*f.Handled }
func (f *KindStats) stopped() bool   { return f.Paused || f.unhandled() }

// judge fills in the concerns, the status and the time to drain.
func (a *activity) judge(f *KindStats, o obstacles, free startable, now time.Time) {
	failing := a.failing(f, now)
	behind := free.age >= settledAfter && !f.stopped()
	shrinking := f.ArrivalRate < shrinkingBelow*f.DrainRate
	fallingBehind := behind && !failing && !shrinking && outpaced(f, o.limits, free.age)
	snoozing := f.SnoozeAge >= endlessSnooze
	// What holds up the first action of a key explains the others.
	explained := f.stopped() || failing || fallingBehind || snoozing && !behind || f.Stuck > 0 && !behind
	late := free.age >= lateAfter && !f.AtRate || free.age >= longOverdue || f.Held == 0 && f.BacklogAge >= longOverdue

	for _, concern := range []struct {
		status Status
		fits   bool
	}{
		{StatusUnhandled, f.unhandled() && hasLive(f.Counts)},
		{StatusPaused, f.Paused},
		{StatusFailing, failing},
		{StatusFallingBehind, fallingBehind},
		{StatusStuck, f.Stuck > 0 && !failing},
		{StatusFlooded, behind && flooded(f, o, now)},
		{StatusLate, late && !explained},
		{StatusHeld, f.Held > 0 && f.BacklogAge >= settledAfter && !f.stopped()},
		{StatusSnoozing, snoozing},
	} {
		if concern.fits {
			f.Concerns = append(f.Concerns, concern.status)
		}
	}
	switch {
	case f.unhandled():
		f.Status = StatusUnhandled
	case len(f.Concerns) > 0:
		f.Status = f.Concerns[0]
	case behind:
		f.Status = StatusDraining
	default:
		f.Status = StatusOK
	}
	if behind && shrinking && !failing {
		seconds := float64(free.count) / (f.DrainRate - f.ArrivalRate)
		f.TimeToDrain = time.Duration(min(seconds*float64(time.Second), math.MaxInt64/2))
	}
}

// outpaced is for a backlog that is not shrinking. A kind that works at its rate is outpaced only if more keeps falling due.
func outpaced(f *KindStats, limits broker.KindLimits, waited time.Duration) bool {
	if !f.AtRate {
		return f.ArrivalRate > 0 || waited >= stalledAfter
	}
	// A tenant that is held to its own rate leaves the kind free for the others.
	kindsRate := limits.Throttled || limits.Interval >= limits.TenantInterval
	return kindsRate && f.ArrivalRate > 0 && waited >= usualTurns*limits.Interval
}

func flooded(f *KindStats, o obstacles, now time.Time) bool {
	if len(f.Tenants) == 0 {
		return false
	}
	most := f.Tenants[0]
	large := most.Backlog >= floodSize && 2*most.Backlog > f.Backlog
	return large && most.BacklogAge >= floodAfter && !o.waits.OfTenant(most.Tenant).After(now)
}

func hasLive(counts map[action.State]int) bool {
	for state, n := range counts {
		if state.Live() && n > 0 {
			return true
		}
	}
	return false
}
