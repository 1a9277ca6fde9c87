package rules

import (
	"slices"
	"time"
)

// Since returns the timeline without what had settled or arrived before the horizon.
// History ends by the clock, so every reader sees a timeline through this.
func (t Timeline) Since(horizon time.Time) Timeline { return t.AsOf(horizon, horizon) }

// AsOf is [Timeline.Since] that also leaves out the tombstones and the ends of pauses which have passed by now.
func (t Timeline) AsOf(now, horizon time.Time) Timeline {
	t = t.clone()
	t.forgetExpired(now, horizon)
	return t
}

// forgetExpired drops what has outlived the retention.
func (t *Timeline) forgetExpired(now, horizon time.Time) {
	for i := len(t.Entries) - 1; i >= 0; i-- {
		if e := &t.Entries[i]; e.State.Settled() && e.SettledAt.Before(horizon) {
			t.forgetEntry(i)
		}
	}
	for i := len(t.Cancels) - 1; i >= 0; i-- {
		if t.Cancels[i].ArrivedAt.Before(horizon) {
			t.forgetCancel(i)
		}
	}
	t.forgetTombstones(now)
	t.forgetImports(horizon)
	t.expirePauses(now, horizon)
	t.forgetSkips(t.passedSkips(horizon))
	if len(t.Skips) == 0 {
		t.SkippedAt = time.Time{}
	}
	if s := t.Series; s != nil && !t.keepsSeries() && s.EndedAt.Before(horizon) {
		t.forgetSeries()
	}
	// Commands with a stamp this old are stale anyway, so the stamp need not be kept.
	if t.Forgotten.Before(horizon) {
		t.Forgotten = time.Time{}
	}
	if t.DigestedThrough.Before(horizon) {
		t.DigestedThrough = time.Time{}
	}
	if t.ErasedAt.Before(horizon) {
		t.ErasedAt = time.Time{}
	}
	if t.Empty() {
		// An empty timeline must act the same whether or not its records have been removed.
		t.Arrivals, t.Version = 0, 0
	}
}

// forgetSurplus drops the oldest of what is beyond the limits. It runs after a
// command's last event, so that the command can still answer for those actions.
func (t *Timeline) forgetSurplus(now time.Time) {
	t.forgetSkips(t.passedSkips(now) - maxRemembered)
	t.forgetSurplusCancels()
	t.forgetPauses(len(t.Pauses) - maxPauses)
	isSettled := func(e *entry) bool { return e.State.Settled() }
	for range t.count(isSettled) - maxRemembered {
		t.forgetEntry(t.oldestSettled(isSettled))
	}
	t.forgetSurplusItems()
	t.forgetTombstones(now)
}

// oldestSettled returns the index of the match that settled first, or -1.
func (t *Timeline) oldestSettled(match func(*entry) bool) int {
	oldest := -1
	for i := range t.Entries {
		e := &t.Entries[i]
		if match(e) && (oldest < 0 || e.SettledAt.Before(t.Entries[oldest].SettledAt)) {
			oldest = i
		}
	}
	return oldest
}

// forgetSurplusCancels counts seals apart from other cancels, since a seal must last for its whole retention.
func (t *Timeline) forgetSurplusCancels() {
	if len(t.Cancels) <= maxRemembered {
		return
	}
	plain, seals, items := 0, 0, 0
	// nextSeal is the index of the oldest seal that stays. It moves down whenever a cancel before it goes.
	nextSeal := 0
	for i := len(t.Cancels) - 1; i >= 0; i-- {
		switch c := t.Cancels[i]; {
		case c.Item != "":
			// Each item of a digest may be withdrawn before any arrives.
			items++
			if items > mostItems {
				t.forgetCancel(i)
				nextSeal--
			}
		case !c.Seal:
			plain++
			if plain > maxRemembered {
				t.forgetCancel(i)
				nextSeal--
			}
		case seals < maxRemembered:
			seals++
			nextSeal = i
		default:
			// Merge it into the next seal, which then cancels all that either would, for as long as either would.
			heir := &t.Cancels[nextSeal]
			heir.IssuedAt, heir.ArrivedAt = sooner(heir.IssuedAt, c.IssuedAt), later(heir.ArrivedAt, c.ArrivedAt)
			heir.Force = heir.Force || c.Force
			heir.Erased = heir.Erased && c.Erased
			if heir.Tenant != c.Tenant {
				heir.Tenant = ""
			}
			t.Cancels = slices.Delete(t.Cancels, i, i+1)
			nextSeal--
		}
	}
}

func (t *Timeline) forgetEntry(i int) {
	// The series remembers an occurrence's stamp.
	// Were that forgotten, a busy series would make the key's other schedules stale.
	if t.Entries[i].SeriesID == "" {
		t.Forgotten = later(t.Forgotten, t.Entries[i].rank())
	}
	t.noteSuperseded(&t.Entries[i])
	t.noteDigested(&t.Entries[i])
	t.leaveTombstone(&t.Entries[i])
	t.Entries = slices.Delete(t.Entries, i, i+1)
}

func (t *Timeline) forgetSeries() {
	t.Forgotten = later(t.Forgotten, t.Series.rank())
	t.Series, t.SeriesSealed = nil, false
}

func (t *Timeline) forgetCancel(i int) {
	t.Forgotten = later(t.Forgotten, t.Cancels[i].IssuedAt)
	t.SeriesSealed = t.SeriesSealed || t.sealsSeries(t.Cancels[i])
	t.Cancels = slices.Delete(t.Cancels, i, i+1)
}
