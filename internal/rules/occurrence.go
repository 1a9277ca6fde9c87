package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/unless/unless/action"
)

// The reasons for which occurrences are left out or aborted.
const (
	reasonCatchUp       = "catch_up"
	reasonMissed        = "missed"
	reasonPaused        = "paused"
	reasonSkipped       = "skipped"
	reasonDisplaced     = "displaced"
	reasonCancelled     = "cancelled"
	reasonTooManyFailed = "too_many_failed"
)

// ReasonTooManyOverdue is the reason of occurrences that are dropped though their series is to run all.
// It is reported as trouble.
const ReasonTooManyOverdue = "too_many_overdue"

// moveSeriesOn makes the series' next occurrence, unless one is waiting. Every decision ends with it, so the
// write that starts, cancels or misses one occurrence is the one that makes the next, and none is lost or doubled.
func (d *decider) moveSeriesOn() error {
	t := &d.Timeline
	s := t.Series
	if next := t.nextOccurrence(); next != nil {
		other := t.displacer(next.DueAt, next)
		if other == nil {
			return nil
		}
		d.emitCancelled(next, other.IssuedAt, reasonDisplaced)
		d.Replaced = append(d.Replaced, t.view(next))
	}
	if !s.open() {
		return nil
	}
	times, err := s.times()
	if err != nil {
		return err
	}
	if s.Paused && !s.CancelledAt.IsZero() {
		d.leaveOut(times, s.nextTime(times), s.CancelledAt, reasonPaused)
	}
	// Each turn but the last passes a skip, an action of the key, or a range that is overdue, so the loop is bounded.
	for d.broken == nil {
		due := s.nextTime(times)
		other := t.displacer(due, nil)
		switch {
		case due.IsZero():
			d.emit(Event{Type: action.SeriesEnded, SeriesID: s.ID})
			return nil
		case s.Paused:
			return nil
		case t.skipsOccurrence(times, due):
			d.leaveOut(times, due, due, reasonSkipped)
		case other != nil && other.State == action.StateWaiting:
			return nil // That action stands in for the occurrence, and the write that moves it on comes here again.
		case other != nil:
			d.leaveOut(times, due, due, reasonDisplaced)
		default:
			if leftOut := d.leaveOutOverdue(times, due, d.now); !leftOut {
				d.makeOccurrence(due)
				return nil
			}
		}
	}
	return nil
}

// displacer returns the action, other than the given one, that has taken the business key of an occurrence.
// One that was cancelled after its fire time has, since that cancel was meant to stop the work.
// So has an earlier series' occurrence for that instant that was moved, since it does the same work.
func (t *Timeline) displacer(due time.Time, occurrence *entry) *entry {
	return t.first(func(e *entry) bool {
		if e.SeriesID != "" && e.FirstDueAt.Equal(due) && e.State != action.StateCancelled {
			return true
		}
		if e == occurrence || !e.askedAt().Equal(due) {
			return false
		}
		cancelledLate := e.SeriesID == "" && !e.SettledAt.Before(due)
		return e.State != action.StateCancelled || cancelledLate
	})
}

func (d *decider) makeOccurrence(due time.Time) {
	t := &d.Timeline
	s := t.Series
	id := s.ID + "-" + strconv.Itoa(s.Made+1)
	for t.find(id) != nil { // A user may have given an action this id.
		id += "+"
	}
	made := Event{
		Type:     action.TaskScheduled,
		ActionID: id,
		SeriesID: s.ID,
		Stamp:    Stamp{IssuedAt: s.IssuedAt},
		DueAt:    due,
		Terms:    s.Terms,
	}
	if ready := t.occurrenceReadyAt(due); ready.After(due) {
		made.NextAt = ready
	}
	d.emit(made)
}

// occurrenceReadyAt is when an occurrence may start: after its grace and its share of the jitter.
func (t *Timeline) occurrenceReadyAt(due time.Time) time.Time {
	s := t.Series
	ready := due
	if s.Grace > 0 {
		ready = later(due, s.ArrivedAt).Add(s.Grace)
	}
	if s.Jitter > 0 {
		hash := sha256.Sum256([]byte(action.Action{Kind: t.Kind, Key: t.Key, DueAt: due}.BusinessKey()))
		share := time.Duration(binary.BigEndian.Uint64(hash[:]) % uint64(s.Jitter))
		ready = ready.Add(share.Truncate(time.Microsecond))
	}
	return ready
}

// catchUp applies the series' policy to the occurrences that are overdue at the given time.
func (d *decider) catchUp(asOf time.Time) error {
	t := &d.Timeline
	next := t.nextOccurrence()
	if next == nil || asOf.Before(next.readyAt()) {
		return nil
	}
	times, err := t.Series.times()
	if err != nil {
		return err
	}
	if first := t.firstToRun(times, next.DueAt, asOf); first.After(next.DueAt) {
		reason := t.Series.catchUpReason()
		d.emit(Event{Type: action.TaskMissed, ActionID: next.ID, Reason: reason})
		d.leaveOut(times, next.DueAt, first.Add(-1), reason)
		d.makeOccurrence(first)
	}
	return nil
}

// catchUpReason is that of the overdue occurrences which the policy passes over.
func (s *series) catchUpReason() string {
	if s.CatchUp == action.CatchUpAll {
		return ReasonTooManyOverdue
	}
	return reasonCatchUp
}

// leaveOutOverdue leaves out, from due on, what is past its limit or what the policy passes over.
// It reports whether there was any.
func (d *decider) leaveOutOverdue(times times, due, asOf time.Time) bool {
	first := d.Timeline.firstToRun(times, due, asOf)
	reason := d.Timeline.Series.catchUpReason()
	if limit := d.Timeline.Series.limit(); limit > 0 && !asOf.Before(first.Add(limit)) {
		first, reason = asOf.Add(1-limit), reasonMissed
	}
	if !first.After(due) {
		return false
	}
	d.leaveOut(times, due, first.Add(-1), reason)
	return true
}

// firstToRun returns the occurrence, at or after from, that the policy runs next.
// That is from itself unless later ones are overdue.
func (t *Timeline) firstToRun(times times, from, asOf time.Time) time.Time {
	s := t.Series
	runs := func(due time.Time) bool { return !t.skipsOccurrence(times, due) && t.displacer(due, nil) == nil }
	// A jitter that is longer than the interval can make many of the last occurrences not yet overdue.
	newest := asOf.Add(1 - s.Grace)
	own := times.latestFor(from)
	for range maxCatchUp {
		newest = times.lastOf(1, own.Add(1), newest.Add(-1))
		if newest.IsZero() {
			return from
		}
		if !runs(newest) || t.occurrenceReadyAt(newest).After(asOf) {
			continue
		}
		if s.CatchUp != action.CatchUpAll {
			return newest
		}
		if times.calendar.Count(own.Add(1), newest, maxCatchUp) < maxCatchUp {
			return from
		}
		first := times.lastOf(maxCatchUp, from, newest)
		for !runs(first) {
			first = times.after(first)
		}
		return first
	}
	return from
}

// leaveOut records that the occurrences between two instants do not run, if there are any.
func (d *decider) leaveOut(times times, from, to time.Time, reason string) {
	if from.IsZero() {
		return
	}
	through := times.lastOf(1, from, to)
	if through.IsZero() {
		return
	}
	count := times.calendar.Count(from, through, maxCatchUp+1)
	if count > maxCatchUp {
		count = 0 // There are too many to count.
	}
	d.emit(Event{
		Type:     action.OccurrencesLeftOut,
		SeriesID: d.Timeline.Series.ID,
		DueAt:    from,
		Through:  through,
		Count:    count,
		Reason:   reason,
	})
}

// leaveOutThrough leaves out the occurrences that are not yet made, up to an instant.
func (d *decider) leaveOutThrough(to time.Time, reason string) error {
	s := d.Timeline.Series
	if !s.open() || !to.After(s.Through) {
		return nil
	}
	times, err := s.times()
	if err != nil {
		return err
	}
	d.leaveOut(times, s.nextTime(times), to, reason)
	return nil
}

// abortSurplusFailed keeps failed occurrences from filling the key.
func (d *decider) abortSurplusFailed() {
	failed := func(e *entry) bool { return e.SeriesID != "" && e.State.Parked() }
	surplus := d.Timeline.count(failed) - maxFailedOccurrences
	for range surplus {
		d.emit(Event{Type: action.TaskAborted, ActionID: d.Timeline.first(failed).ID, Reason: reasonTooManyFailed})
	}
}
