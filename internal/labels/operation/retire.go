package operation

import (
	"slices"
	"time"

	"github.com/unless/unless/internal/rules"
)

// An operation is hidden from its callers by the clock, but stays in force until it is retired. A schedule that arrived
// within its retention may not have been looked at yet. It covers no later arrival meanwhile, since a schedule with so
// old a stamp is stale.

const shortestRetireWait = time.Second

// retireMargin is how long after the retention a schedule may still be stored, by a process that is slow or whose clock is.
func retireMargin(retention time.Duration) time.Duration { return min(retention/4, time.Minute) }

func keptFrom(o *rules.Operation) time.Time { return later(o.DoneAt, o.IssuedAt) }

func retireAt(o *rules.Operation, retention time.Duration) time.Time {
	return roundUp(keptFrom(o).Add(retention).Add(retireMargin(retention)))
}

// Expired reports whether an operation's retention is over.
func Expired(o *rules.Operation, horizon time.Time) bool {
	return o.Done() && keptFrom(o).Before(horizon)
}

// Retire is the command that drops the expired operations for which the timekeepers have dealt with every late schedule.
type Retire struct {
	// Horizon is from before Ends was read.
	Horizon   time.Time
	Retention time.Duration
	// Ends has the last sequence of each shard, and Applied the one through which its timekeeper has applied operations.
	Ends, Applied []uint64
}

func (r Retire) decide(d *decider) error {
	var kept []rules.Operation
	for _, o := range d.Operations {
		if !o.Done() || o.WakeAt.After(d.now) || !r.retires(d, &o) {
			kept = append(kept, o)
		}
	}
	d.Operations = kept
	return nil
}

// retires reports whether an operation can go. If not, it sets when to look again.
func (r Retire) retires(d *decider, o *rules.Operation) bool {
	dueAt := retireAt(o, r.Retention)
	if keptFrom(o).After(r.Horizon.Add(-retireMargin(r.Retention))) {
		o.WakeAt = later(dueAt, d.after(shortestRetireWait))
		return false
	}
	// The first look fixes the ends, or a busy log would always be ahead. One that is lower later is of a restored log.
	ends := slices.Clone(r.Ends)
	passed := true
	for shard := range ends {
		if shard < len(o.Ends) {
			ends[shard] = min(ends[shard], o.Ends[shard])
		}
		passed = passed && r.Applied[shard] >= ends[shard]
	}
	o.Ends = ends
	wait := min(d.now.Sub(dueAt), r.Retention/8)
	o.WakeAt = d.after(max(wait, shortestRetireWait))
	return passed
}
