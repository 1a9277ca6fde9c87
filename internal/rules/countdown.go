package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// A key remembers its pauses and resumes in the order of their stamps. A waiting action's fire time is worked out anew
// from all of them after each change, so it does not depend on the order of arrival. The time that was asked for
// stays, and with it the business key: a pause cannot move one action onto another.

const reasonResumed = "resumed"

// maxPauses is how many pauses and resumes a key remembers.
const maxPauses = 32

// RememberedPause is a pause of a key's countdown, or a resume if it has no For.
type RememberedPause struct {
	Stamp
	For time.Duration `json:"for,omitempty" cbor:"3,keyasint,omitempty"`
	// Arrival and Tenant are as in a [RememberedCancel].
	Arrival int    `json:"arrival" cbor:"4,keyasint,omitempty"`
	Tenant  string `json:"tenant,omitempty" cbor:"5,keyasint,omitempty"`
}

func (p RememberedPause) isResume() bool { return p.For == 0 }

// compare puts a resume after the pauses with its stamp, which it ends. Of those, the shortest counts.
func (p RememberedPause) compare(other RememberedPause) int {
	length := cmp.Compare(p.For, other.For)
	if p.isResume() || other.isResume() {
		length = -length
	}
	return cmp.Or(p.IssuedAt.Compare(other.IssuedAt), length, cmp.Compare(p.Tenant, other.Tenant))
}

// covers is the rule for a cancel, except that a later trigger does not take an action out of its pause.
func (p RememberedPause) covers(e *entry) bool {
	if e.SeriesID != "" || OtherTenants(p.Tenant, e.Tenant) {
		return false
	}
	hadBegun := !e.FirstIssuedAt.IsZero() && !e.FirstIssuedAt.After(p.IssuedAt)
	return hadBegun || covers(&RememberedCancel{Stamp: p.Stamp, Arrival: p.Arrival}, e)
}

// Stoppage is what some pauses and resumes have done to one action's countdown.
type Stoppage struct {
	// Delay is how much later they make it fire.
	Delay time.Duration `json:"delay,omitempty" cbor:"1,keyasint,omitempty"`
	// Since and Until are the ends of the last pause. No pause that is stamped up to Since counts any more.
	Since time.Time `json:"since,omitzero" cbor:"2,keyasint,omitzero"`
	Until time.Time `json:"until,omitzero" cbor:"3,keyasint,omitzero"`
}

// lastDelay is the last pause's part of the delay, for a countdown that began at the given time.
func (s Stoppage) lastDelay(began time.Time) time.Duration {
	return max(0, s.Until.Sub(later(s.Since, began)))
}

// countsFrom returns when the countdown of a debounced action began anew, or zero if it never has.
func (e *entry) countsFrom() time.Time {
	isCapped := e.MaxWait > 0 && !e.askedAt().Before(e.FirstIssuedAt.Add(e.MaxWait))
	if e.FirstIssuedAt.IsZero() || isCapped {
		return time.Time{}
	}
	return sooner(e.IssuedAt, e.askedAt())
}

// stoppageAfter returns what the action's forgotten pauses and the given ones come to.
func (e *entry) stoppageAfter(pauses []RememberedPause) Stoppage {
	var s Stoppage
	if e.Stoppage != nil {
		s = *e.Stoppage
	}
	unpaused, began := e.opening(e.askedAt()), e.countsFrom()
	for _, p := range pauses {
		at := p.IssuedAt
		switch isWithin := at.Before(s.Until); {
		case OtherTenants(p.Tenant, e.Tenant) || at.Before(s.Since):
		case p.isResume() && isWithin:
			s.Delay = max(0, s.Delay-s.lastDelay(began))
			s.Until = at
			s.Delay += s.lastDelay(began)
		case p.isResume() || isWithin || at.Equal(s.Since) || !p.covers(e):
		case at.Before(e.fireTime(s)):
			// If the countdown has run out and the action only waits for its window, that wait is what is left.
			if !at.Before(unpaused.Add(s.Delay)) {
				s.Delay = e.fireTime(s).Sub(unpaused)
			}
			s.Since, s.Until = at, at.Add(p.For)
			s.Delay += s.lastDelay(began)
		}
	}
	return s
}

func (e *entry) fireTime(s Stoppage) time.Time { return e.delayed(e.askedAt(), s) }

// delayed returns the fire time of an action that was asked for at the given time.
func (t *Terms) delayed(asked time.Time, s Stoppage) time.Time {
	if s.Delay == 0 {
		return t.opening(asked)
	}
	return t.opening(roundUp(t.opening(asked).Add(s.Delay)))
}

// followPauses gives each waiting action the fire time that the key's pauses come to.
func (d *decider) followPauses() {
	t := &d.Timeline
	if len(d.Events) == 0 {
		return
	}
	for e := range d.entries {
		if !isWaiting(e) || len(t.Pauses) == 0 && e.Stoppage == nil {
			continue
		}
		s := e.stoppageAfter(t.Pauses)
		if s.Until.IsZero() && s.Delay == 0 && e.AskedAt.IsZero() {
			continue
		}
		moved := Event{Type: action.TaskRescheduled, ActionID: e.ID, DueAt: e.fireTime(s), Reason: reasonResumed}
		if s.Until.After(d.now) && !t.isResumedAt(s.Until) {
			moved.Reason, moved.PausedUntil = reasonPaused, s.Until
		}
		if moved.DueAt.Equal(e.DueAt) && moved.PausedUntil.Equal(e.PausedUntil) {
			continue
		}
		if !moved.DueAt.Equal(e.askedAt()) {
			moved.AskedAt = e.askedAt()
		}
		d.emit(moved)
		d.cancelIfOvertaken(e)
		d.answerAnew(e)
	}
}

// isResumedAt reports whether a resume has this stamp, which may be a little ahead of the clock.
func (t *Timeline) isResumedAt(stamp time.Time) bool {
	return slices.ContainsFunc(t.Pauses, func(p RememberedPause) bool { return p.isResume() && p.IssuedAt.Equal(stamp) })
}

// cancelIfOvertaken applies a cancel or a replace that is in time now that a pause has moved the action.
func (d *decider) cancelIfOvertaken(e *entry) {
	t := &d.Timeline
	if c := t.nullifier(e); c != nil {
		d.emitCancelled(e, c.IssuedAt, c.Reason)
		return
	}
	replaces := func(other *entry) bool { return other.supersedes(e) && !t.exportedTogether(other, e) }
	if winner := t.first(replaces); winner != nil {
		d.emitCancelled(e, winner.IssuedAt, reasonReplaced)
	}
}

// answerAnew corrects what the command has said of an action before its pauses were applied.
func (d *decider) answerAnew(e *entry) {
	for i := range d.Answers {
		answer := &d.Answers[i]
		if answer.Action.ID != e.ID {
			continue
		}
		answer.Action = d.Timeline.view(e)
		if e.State == action.StateCancelled && answer.Outcome == action.Scheduled {
			answer.Outcome = action.Cancelled
		}
	}
	stands := func(a Answer) bool { return a.Outcome != action.Cancelled }
	if d.Outcome == action.Scheduled && len(d.Answers) > 0 && !slices.ContainsFunc(d.Answers, stands) {
		d.Outcome = action.Cancelled
	}
}

// rememberPause keeps a pause or a resume in its place among the others.
func (t *Timeline) rememberPause(recorded *Event) {
	t.Arrivals++
	p := RememberedPause{Stamp: recorded.Stamp, For: recorded.For, Arrival: t.Arrivals, Tenant: recorded.Tenant}
	place, _ := slices.BinarySearchFunc(t.Pauses, p, RememberedPause.compare)
	t.Pauses = slices.Insert(t.Pauses, place, p)
}

// newestPause returns the latest stamp of a remembered pause or resume, or zero.
func (t *Timeline) newestPause() time.Time {
	if len(t.Pauses) == 0 {
		return time.Time{}
	}
	return t.Pauses[len(t.Pauses)-1].IssuedAt
}

// recordPause notes what an event, which is otherwise applied, means for the action's countdown.
func (t *Timeline) recordPause(e *entry, event *Event) {
	isMove := event.Type == action.TaskRescheduled
	switch {
	case !isWaiting(e):
		e.Stoppage, e.PausedUntil = nil, time.Time{}
	case isMove && (event.Reason == reasonPaused || event.Reason == reasonResumed):
		e.PausedUntil = event.PausedUntil
		e.startGrace(event.At)
	case isMove && event.Reason == "":
		// The caller has named the fire time, so no pause before this one may add to it.
		e.Stoppage, e.PausedUntil = nil, time.Time{}
		if len(t.Pauses) > 0 {
			e.Stoppage = &Stoppage{Since: t.newestPause()}
		}
	case event.Type == action.TaskDebounced && e.Stoppage != nil && e.countsFrom().After(e.Stoppage.Since):
		s := *e.Stoppage
		s.Delay = s.lastDelay(e.countsFrom())
		e.Stoppage = &s
	case event.Imported != nil:
		e.Stoppage = event.Imported.Stoppage
	}
}

// forgetPauses drops the oldest n. The waiting actions keep what those have done to them.
func (t *Timeline) forgetPauses(n int) {
	if n <= 0 {
		return
	}
	for i := range t.Entries {
		if e := &t.Entries[i]; isWaiting(e) {
			e.Stoppage = e.stoppageAfter(t.Pauses[:n]).orNil()
		}
	}
	t.Forgotten = later(t.Forgotten, t.Pauses[n-1].IssuedAt)
	t.Pauses = slices.Delete(t.Pauses, 0, n)
	if len(t.Pauses) == 0 {
		t.Pauses = nil
	}
}

func (s Stoppage) orNil() *Stoppage {
	if s.Delay == 0 && s.Since.IsZero() {
		return nil
	}
	return &s
}

// expirePauses goes by the clock, since a pause that runs out needs no record.
func (t *Timeline) expirePauses(now, horizon time.Time) {
	for i := range t.Entries {
		if e := &t.Entries[i]; !e.PausedUntil.After(now) {
			e.PausedUntil = time.Time{}
		}
	}
	expired := 0
	for expired < len(t.Pauses) && t.Pauses[expired].IssuedAt.Before(horizon) {
		expired++
	}
	t.forgetPauses(expired)
}

// erasePauses drops those that are not later than an erase, unless they bear on an action that it has kept.
func (t *Timeline) erasePauses(isLater func(stamp time.Time) bool) {
	needed := slices.IndexFunc(t.Pauses, func(p RememberedPause) bool {
		return isLater(p.IssuedAt) || t.first(p.covers) != nil
	})
	if needed < 0 {
		t.Pauses = nil
	} else {
		t.Pauses = t.Pauses[needed:]
	}
}

// exportStoppage returns all that pauses have done to an action, or nil if they have done nothing.
func (t *Timeline) exportStoppage(e *entry) *Stoppage {
	if isWaiting(e) {
		return e.stoppageAfter(t.Pauses).orNil()
	}
	// Its deadline still counts from the fire time.
	return Stoppage{Delay: max(0, e.DueAt.Sub(e.opening(e.askedAt())))}.orNil()
}

// importedFireTime returns the fire time that an imported action had in its export.
func (s Schedule) importedFireTime() time.Time {
	asked := s.When.From(s.IssuedAt)
	if s.Import.Stoppage == nil {
		return s.opening(asked)
	}
	return s.delayed(asked, *s.Import.Stoppage)
}
