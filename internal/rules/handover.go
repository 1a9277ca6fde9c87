package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// maxLeftBehind is how many unsettled actions a key may have before a series that is replaced leaves no more overdue
// occurrences behind. The rest of the key's room stays free for other schedules.
const maxLeftBehind = maxUnsettled / 2

// handover is the replacement of a key's series by a declaration.
//
// If the two have the same rule, they have the same occurrences. But a new zone, or new rules of the zone, may put
// an occurrence at another instant, and so on the other side of the stamp. It must still run exactly once.
type handover struct {
	*decider
	stamp time.Time
	// old is nil unless the two have the same rule.
	old                *series
	oldTimes, newTimes times
}

// replaceSeries puts a declaration in the place of the key's series, if it has one.
func (d *decider) replaceSeries(declared Event, newTimes times) error {
	h := handover{decider: d, stamp: declared.IssuedAt, newTimes: newTimes}
	if old := d.Timeline.Series; old != nil && old.hasRuleOf(&declared) {
		oldTimes, err := old.times()
		if err != nil {
			return err
		}
		h.old, h.oldTimes = old, oldTimes
	}
	if err := h.windUp(); err != nil {
		return err
	}
	d.emit(declared)
	if h.old == nil {
		return nil
	}
	h.moveSkips()
	return h.leaveOutRepeats()
}

// hasRuleOf reports whether a declaration has the series' occurrences, but for its zone and its bounds.
func (s *series) hasRuleOf(declared *Event) bool {
	r := declared.Recurrence
	sameAnchor := orElse(s.From, s.FirstIssuedAt).Equal(orElse(r.From, declared.IssuedAt))
	sameRule := s.Cron == r.Cron && s.RRule == r.RRule && s.Every == r.Every && s.Months == r.Months
	return sameRule && (s.isRule() || sameAnchor)
}

// counterpart returns the instant at which the new series has the occurrence that the old one has at due.
func (h handover) counterpart(due time.Time) time.Time {
	return h.newTimes.calendar.Counterpart(due, h.oldTimes.calendar)
}

// windUp ends the old series at the stamp. As with a replaced action, what had fired by then still runs.
func (h handover) windUp() error {
	if err := h.catchUp(sooner(h.stamp, h.now)); err != nil {
		return err
	}
	for e := range h.entries {
		isToCome := e.SeriesID != "" && e.State == action.StateWaiting && h.stamp.Before(e.DueAt)
		if isToCome && !h.wouldLose(e) {
			h.emitCancelled(e, h.stamp, reasonReplaced)
			h.Replaced = append(h.Replaced, h.Timeline.view(e))
		}
	}
	switch s := h.Timeline.Series; {
	case !s.open():
		return nil
	case s.Paused:
		return h.leaveOutThrough(h.stamp.Add(-1), reasonPaused)
	case s.CatchUp == action.CatchUpAll:
		return h.leaveBehind(s)
	}
	return h.leaveOutThrough(h.stamp.Add(-1), reasonReplaced)
}

// wouldLose reports whether the new series has an occurrence before its stamp, and so will not make it.
func (h handover) wouldLose(e *entry) bool {
	return h.old != nil && e.FirstDueAt.IsZero() && h.counterpart(e.DueAt).Before(h.stamp)
}

// leaveBehind makes all the old series' overdue occurrences at once, so that they run with its payload.
func (h handover) leaveBehind(old *series) error {
	times, err := old.times()
	if err != nil {
		return err
	}
	times.last = sooner(times.last, h.stamp.Add(-1))
	if due := old.nextTime(times); !due.IsZero() {
		h.leaveOutOverdue(times, due, h.now)
	}
	due := old.nextTime(times)
	if due.IsZero() {
		return nil
	}
	first := orElse(times.lastOf(maxLeftBehind-h.Timeline.unsettled(), due, times.last), h.stamp)
	h.leaveOut(times, due, first.Add(-1), ReasonTooManyOverdue)
	for due := old.nextTime(times); !due.IsZero() && h.broken == nil; due = times.after(due) {
		switch {
		case h.Timeline.skipsOccurrence(times, due):
			h.leaveOut(times, due, due, reasonSkipped)
		case h.Timeline.displacer(due, nil) != nil:
			h.leaveOut(times, due, due, reasonDisplaced)
		default:
			h.makeOccurrence(due)
		}
	}
	return nil
}

// moveSkips skips in a new zone the occurrences that were skipped in the old one.
func (h handover) moveSkips() {
	t := &h.Timeline
	if h.old.TimeZone == t.Series.TimeZone {
		return
	}
	for _, skip := range slices.Clone(t.Skips) {
		at := h.counterpart(skip)
		isOccurrence := h.oldTimes.has(h.old.skipped(h.oldTimes, skip))
		if isOccurrence && !at.Before(h.stamp) && !t.skips(at) && t.comingSkips(h.now) < maxSkips {
			h.emit(Event{Type: action.SkipRecorded, Stamp: Stamp{IssuedAt: h.stamp}, DueAt: at})
		}
	}
}

// leaveOutRepeats leaves out of the new series the occurrences that the old one has run, or is still to run.
func (h handover) leaveOutRepeats() error {
	newest := h.Timeline.newestTaken(h.old)
	if h.oldTimes.has(h.old.Fired) {
		newest = later(newest, h.old.Fired) // The key may have forgotten the action.
	}
	if newest.IsZero() {
		return nil
	}
	through := h.counterpart(newest)
	if !through.After(newest) && newest.After(h.old.Taken) {
		return nil // Fired, or the action itself, keeps the new series from that instant.
	}
	return h.leaveOutThrough(through, reasonReplaced)
}

// newestTaken returns the last fire time by a series' rule whose occurrence has started or still waits, or zero.
func (t *Timeline) newestTaken(s *series) time.Time {
	newest := s.Taken
	for i := range t.Entries {
		e := &t.Entries[i]
		if e.SeriesID == s.ID && e.FirstDueAt.IsZero() && (e.hasStarted() || e.State == action.StateWaiting) {
			newest = later(newest, e.DueAt)
		}
	}
	return newest
}

// owns reports whether an action is an occurrence by the series' rule: one that it has made, or has taken over.
func (s *series) owns(e *entry) bool {
	return e.SeriesID == s.ID || e.SeriesID != "" && e.DueAt.Equal(s.Taken) && e.State != action.StateCancelled
}

// takeOver gives the series that has just been declared what it needs to know of the times of old, which may be nil.
func (t *Timeline) takeOver(old *series, declared *Event) {
	s := t.Series
	switch {
	case old != nil && old.hasRuleOf(declared) && old.TimeZone == s.TimeZone:
		s.Taken, s.Strays = t.newestTaken(old), old.Strays
	case s.TimeZone != "":
		s.Strays = append([]time.Time(nil), t.Skips...)
	}
}
