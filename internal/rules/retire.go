package rules

import (
	"slices"
	"time"
)

// An operation is hidden from its callers by the clock, but stays in force until it is retired. A schedule that arrived within its
// retention may not have been looked at yet. It covers no later arrival meanwhile, since a schedule with so old a stamp is stale.

const shortestRetireWait = time.Second

// retireMargin is how long after the retention a schedule may still be stored, by a process that is slow or whose clock is.
func retireMargin(retention time.Duration) time.Duration { return min(retention/4, time.Minute) }

func (o *Operation) keptFrom() time.Time { return later(o.DoneAt, o.IssuedAt) }

func (o *Operation) retireAt(retention time.Duration) time.Time {
	return roundUp(o.keptFrom().Add(retention).Add(retireMargin(retention)))
}

// Expired reports whether the operation's retention is over.
func (o *Operation) Expired(horizon time.Time) bool { return o.Done() && o.keptFrom().Before(horizon) }

// RetireOperations is the command that drops the expired operations for which the timekeepers have dealt with every late schedule.
type RetireOperations struct {
	// Horizon is from before Ends was read.
	Horizon   time.Time
	Retention time.Duration
	// Ends has the last sequence of each shard, and Applied the one through which its timekeeper has applied operations.
	Ends, Applied []uint64
}

func (RetireOperations) validate(time.Time) error { return nil }

func (r RetireOperations) decide(d *decider) error {
	var kept []Operation
	for _, o := range d.Timeline.Operations {
		if !o.Done() || o.WakeAt.After(d.now) || !r.retires(d, &o) {
			kept = append(kept, o)
		}
	}
	d.Timeline.Operations = kept
	return nil
}

// retires reports whether an operation can go. If not, it sets when to look again.
func (r RetireOperations) retires(d *decider, o *Operation) bool {
	retireAt := o.retireAt(r.Retention)
	if o.keptFrom().After(r.Horizon.Add(-retireMargin(r.Retention))) {
		o.WakeAt = later(retireAt, d.after(shortestRetireWait))
		return false
	}
	// The first look fixes the ends, or a busy log would always be ahead. One that is lower later is of a log that was restored.
	ends, passed := slices.Clone(r.Ends), true
	for shard := range ends {
		if shard < len(o.Ends) {
			ends[shard] = min(ends[shard], o.Ends[shard])
		}
		passed = passed && r.Applied[shard] >= ends[shard]
	}
	o.Ends, o.WakeAt = ends, d.after(max(min(d.now.Sub(retireAt), r.Retention/8), shortestRetireWait))
	return passed
}
