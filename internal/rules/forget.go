package rules

import (
	"slices"
	"time"
)

// Since returns the timeline without what had settled or arrived before the horizon.
// History ends by the clock, so every reader sees a timeline through this.
func (t Timeline) Since(horizon time.Time) Timeline {
	t = t.clone()
	t.forgetExpired(horizon)
	return t
}

// forgetExpired drops what has outlived the retention.
func (t *Timeline) forgetExpired(horizon time.Time) {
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
	t.forgetSkips(t.passedSkips(horizon))
	if s := t.Series; s != nil && !s.open() && s.EndedAt.Before(horizon) {
		t.forgetSeries()
	}
	// Commands with a stamp this old are stale anyway, so the mark is no longer needed.
	if t.Forgotten.Before(horizon) {
		t.Forgotten = time.Time{}
	}
	if t.ErasedAt.Before(horizon) {
		t.ErasedAt = time.Time{}
	}
	if t.Empty() {
		t.Arrivals = 0 // An empty timeline must act the same whether or not its records have been removed.
	}
}

// forgetSurplus drops the oldest of what is beyond the limits. It runs after a
// command's last event, so that the command can still answer for those actions.
func (t *Timeline) forgetSurplus(now time.Time) {
	t.forgetSkips(t.passedSkips(now) - maxRemembered)
	t.forgetSurplusCancels()
	for settled := t.count(func(e *entry) bool { return e.State.Settled() }); settled > maxRemembered; settled-- {
		oldest := -1
		for i := range t.Entries {
			if e := &t.Entries[i]; e.State.Settled() && (oldest < 0 || e.SettledAt.Before(t.Entries[oldest].SettledAt)) {
				oldest = i
			}
		}
		t.forgetEntry(oldest)
	}
}

// forgetSurplusCancels counts seals apart from other cancels, since a seal must last for its whole retention.
func (t *Timeline) forgetSurplusCancels() {
	if len(t.Cancels) <= maxRemembered {
		return
	}
	plain, seals, nextSeal := 0, 0, 0
	for i := len(t.Cancels) - 1; i >= 0; i-- {
		switch c := t.Cancels[i]; {
		case !c.Seal:
			if plain++; plain > maxRemembered {
				t.forgetCancel(i)
				nextSeal--
			}
		case seals < maxRemembered:
			seals, nextSeal = seals+1, i
		default:
			// Merge it into the next seal, which then cancels all that either would, for as long as either would.
			heir := &t.Cancels[nextSeal]
			heir.IssuedAt, heir.ArrivedAt = sooner(heir.IssuedAt, c.IssuedAt), later(heir.ArrivedAt, c.ArrivedAt)
			heir.Force = heir.Force || c.Force
			t.Cancels = slices.Delete(t.Cancels, i, i+1)
			nextSeal--
		}
	}
}

// erase forgets all but the seals, which lose their reasons.
func (t *Timeline) erase(stamp time.Time) {
	if t.Skips = nil; t.Series != nil {
		t.forgetSeries()
	}
	for len(t.Entries) > 0 {
		t.forgetEntry(0)
	}
	for i := len(t.Cancels) - 1; i >= 0; i-- {
		if t.Cancels[i].Reason = ""; !t.Cancels[i].Seal {
			t.forgetCancel(i)
		}
	}
	t.Forgotten, t.ErasedAt = later(t.Forgotten, stamp), later(t.ErasedAt, stamp)
}

func (t *Timeline) forgetEntry(i int) {
	// The series remembers an occurrence's stamp. Were that forgotten, a busy series would make the key's other schedules stale.
	if t.Entries[i].SeriesID == "" {
		t.Forgotten = later(t.Forgotten, t.Entries[i].rank())
	}
	t.Entries = slices.Delete(t.Entries, i, i+1)
}

func (t *Timeline) forgetSeries() {
	t.Forgotten, t.Series = later(t.Forgotten, t.Series.rank()), nil
}

func (t *Timeline) forgetCancel(i int) {
	t.Forgotten = later(t.Forgotten, t.Cancels[i].IssuedAt)
	t.Cancels = slices.Delete(t.Cancels, i, i+1)
}
