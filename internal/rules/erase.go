package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

const (
	reasonErased = "erased"
	// reasonEraseAll is on the TimelineErased of an erase-all.
	reasonEraseAll = "erase_all"
)

// Erase is the command that cancels what waits and forgets all else on a timeline but its seals.
// It leaves a marker on an unknown key too, as a schedule may be on its way.
type Erase struct {
	// IssuedAt, unless it is zero, keeps what was issued after it, and so makes the erase safe to repeat.
	IssuedAt time.Time
	Tenant   string
}

func (e Erase) validate(now time.Time) error {
	if e.IssuedAt.IsZero() {
		return nil
	}
	return cmp.Or(input.ValidateStamp(e.IssuedAt, now), input.ValidateStampAge(e.IssuedAt, now))
}

func (e Erase) decide(d *decider) error {
	t := &d.Timeline
	outcome := action.Erased
	if t.Arrivals == 0 && len(t.Skips) == 0 {
		outcome = action.NotFound
	}
	scope := eraseScope{
		stamp:  e.IssuedAt,
		covers: func(it *entry) bool { return d.sees(it) && !issuedAfter(it, e.IssuedAt) },
	}
	if running := scope.running(t); running != nil {
		d.answer(action.TooLate, running)
		return nil
	}
	isRepeat := !e.IssuedAt.IsZero() && !e.IssuedAt.After(t.ErasedAt) && !scope.coversAny(t)
	if !isRepeat {
		d.erase(scope)
	}
	d.listKept(scope)
	d.answer(outcome, nil)
	return nil
}

// EraseMatching is the command that applies an erase-all to one key. If a handler or an undo of a matching
// action is still to end, or with StopOnly, it stops the matching actions and erases nothing.
type EraseMatching struct {
	Matcher
	StopOnly bool
}

func (EraseMatching) validate(time.Time) error { return nil }

func (e EraseMatching) decide(d *decider) error {
	t := &d.Timeline
	scope := e.eraseScope()
	if e.StopOnly || scope.running(t) != nil {
		cancel := &RememberedCancel{Stamp: Stamp{IssuedAt: d.now}, Force: true, Reason: reasonErased}
		live := func(it *entry) bool { return it.State.Live() && e.covers(it) }
		if _, err := d.cancelCovered(cancel, e.coversSeries(t), live); err != nil {
			return err
		}
		d.withdrawWhere(e.covers, Event{Stamp: cancel.Stamp, Reason: reasonErased})
	}
	if !e.StopOnly && scope.running(t) == nil {
		d.erase(scope)
	}
	d.listKept(scope)
	return nil
}

// MustWait reports whether an erase-all has to wait for a matching action that has an attempt running or to come.
func (m Matcher) MustWait(t Timeline) bool { return m.eraseScope().running(&t) != nil }

// Erases reports whether an erase-all that reaches the timeline removes the action or the series with this id.
func (m Matcher) Erases(t Timeline, id string) bool {
	return !slices.Contains(m.eraseScope().kept(&t), id)
}

func (m Matcher) eraseScope() eraseScope {
	scope := eraseScope{stamp: m.IssuedAt, covers: m.covers, reason: reasonEraseAll}
	if m.Unstamped {
		scope.arrivedBefore = func(e *entry) bool { return e.labelled() && m.cameBefore(e) }
	}
	return scope
}

// eraseScope says what an erase is about. The key's history goes in any case, since each record has the whole state.
// So do the settled actions that were issued before the erase, as they are no more than history.
type eraseScope struct {
	// stamp is zero if the erase is later than all on the timeline.
	stamp  time.Time
	covers func(*entry) bool
	// arrivedBefore, if it is set, picks the actions that count as earlier than the erase, even with a later stamp.
	arrivedBefore func(*entry) bool
	reason        string
}

func issuedAfter(e *entry, stamp time.Time) bool { return !stamp.IsZero() && e.IssuedAt.After(stamp) }

func (s eraseScope) running(t *Timeline) *entry {
	return t.first(func(e *entry) bool { return e.State.Live() && e.hasStarted() && inPart(s.covers)(e) })
}

func (s eraseScope) coversAny(t *Timeline) bool {
	return t.first(inPart(s.covers)) != nil || t.Series != nil && s.covers(t.Series.asEntry())
}

// keeps reports whether the erase leaves something that goes on, or that has ended.
func (s eraseScope) keeps(e *entry, goesOn bool) bool {
	isLater := issuedAfter(e, s.stamp) && (s.arrivedBefore == nil || !s.arrivedBefore(e))
	return !s.covers(e) && (goesOn || isLater)
}

// kept returns the ids of the series and the actions that the erase leaves on the timeline.
func (s eraseScope) kept(t *Timeline) []string {
	var ids []string
	if t.Series != nil && s.keeps(t.Series.asEntry(), t.keepsSeries()) {
		ids = append(ids, t.Series.ID)
	}
	for i := range t.Entries {
		if e := &t.Entries[i]; s.keeps(e, !e.State.Settled()) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (d *decider) erase(scope eraseScope) {
	kept := scope.kept(&d.Timeline)
	for e := range d.entries {
		if e.State == action.StateWaiting && !slices.Contains(kept, e.ID) {
			d.emitCancelled(e, d.now, reasonErased)
		}
	}
	d.withdrawWhere(scope.covers, Event{Stamp: Stamp{IssuedAt: d.now}, Reason: reasonErased})
	d.emit(Event{
		Type:   action.TimelineErased,
		Stamp:  Stamp{IssuedAt: scope.stamp.UTC()},
		Reason: scope.reason,
		Kept:   kept,
		Digest: scope.erasedItems(&d.Timeline, kept),
	})
}

func (d *decider) listKept(scope eraseScope) {
	for e := range d.entries {
		if !e.State.Settled() && !scope.covers(e) && d.sees(e) {
			d.Spared = append(d.Spared, d.Timeline.view(e))
		}
	}
}

// applyErase forgets all but what the event keeps, the cancels and skips that were issued after it, and the seals.
func (t *Timeline) applyErase(erased *Event) {
	keeps := func(id string) bool { return slices.Contains(erased.Kept, id) }
	isLater := func(stamp time.Time) bool { return !erased.IssuedAt.IsZero() && stamp.After(erased.IssuedAt) }

	switch {
	case t.Series == nil:
	case keeps(t.Series.ID):
		t.SeriesSealed = t.seriesIsSealed()
	default:
		t.forgetSeries()
	}
	if t.Series == nil && !isLater(t.SkippedAt) {
		t.Skips, t.SkippedAt = nil, time.Time{}
	}
	for i := len(t.Entries) - 1; i >= 0; i-- {
		if !keeps(t.Entries[i].ID) {
			t.forgetEntry(i)
		}
	}
	for i := len(t.Cancels) - 1; i >= 0; i-- {
		switch c := &t.Cancels[i]; {
		case isLater(c.IssuedAt):
		case c.Seal:
			c.Reason, c.Erased = "", true
		default:
			t.forgetCancel(i)
		}
	}
	t.erasePauses(isLater)
	t.Tombstones, t.Imports = nil, nil
	t.eraseItems(erased)

	stamp := orElse(erased.IssuedAt, erased.At)
	t.ErasedAt = later(t.ErasedAt, stamp)
	// An erase-all itself deals with the late schedules that match it. The others are to be taken.
	if erased.Reason != reasonEraseAll {
		t.Forgotten = later(t.Forgotten, stamp)
	}
}
