package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// ComingTime is an occurrence that has not started.
type ComingTime struct {
	DueAt time.Time
	// ActionID is empty unless the occurrence waits as an action.
	ActionID string
	// MovedFrom is the time that the rule gave it, if it has been rescheduled.
	MovedFrom time.Time
	Skipped   bool
	// Overdue says that its fire time has come, and that it is still to run.
	Overdue bool
}

// Outlook is what a key's series is going to do.
type Outlook struct {
	// Times is in order.
	Times []ComingTime
	// MoreOverdue counts the overdue occurrences that Times has no room for.
	MoreOverdue int
	// StraySkips has the future skips that name no occurrence.
	StraySkips []time.Time
}

// Outlook lists the first n occurrences that are overdue, the first n that are to run later, and all that are skipped
// or moved. It leaves out those that a pause, a deadline or the policy for catching up would keep from starting now.
func (t Timeline) Outlook(now time.Time, n int) (Outlook, error) {
	var outlook Outlook
	if t.Series == nil {
		outlook.StraySkips = slices.DeleteFunc(slices.Clone(t.Skips), func(at time.Time) bool { return !at.After(now) })
		return outlook, nil
	}
	times, err := t.Series.times()
	if err != nil {
		return outlook, err
	}
	overdue := 0
	for _, coming := range t.toRun(times, now, n) {
		coming.Overdue = !coming.DueAt.After(now)
		if coming.Overdue {
			overdue++
		}
		if coming.Overdue && overdue > n {
			outlook.MoreOverdue++
		} else {
			outlook.Times = append(outlook.Times, coming)
		}
	}
	for _, skip := range t.Skips {
		outlook.addSkip(&t, times, skip, now)
	}
	slices.SortStableFunc(outlook.Times, byDueAt)
	outlook.Times = slices.CompactFunc(outlook.Times, func(a, b ComingTime) bool {
		return a.Skipped && b.Skipped && a.DueAt.Equal(b.DueAt)
	})
	return outlook, nil
}

func byDueAt(a, b ComingTime) int { return a.DueAt.Compare(b.DueAt) }

// toRun returns, in order, the occurrences that are due and will run, the next n by the rule, and those that were moved.
func (t *Timeline) toRun(times times, now time.Time, n int) (coming []ComingTime) {
	s := t.Series
	if s.Paused {
		return nil
	}
	next, due := t.nextOccurrence(), s.nextTime(times)
	passedOver := false
	if next != nil {
		passedOver = t.firstToRun(times, next.DueAt, now).After(next.DueAt)
	}
	for i := range t.Entries {
		e := &t.Entries[i]
		expiry, _ := t.expiry(e)
		isMissed := !expiry.IsZero() && !expiry.After(now) || e == next && passedOver
		if e.SeriesID != "" && isWaiting(e) && !isMissed {
			coming = append(coming, ComingTime{DueAt: e.DueAt, ActionID: e.ID, MovedFrom: e.FirstDueAt})
		}
	}
	if next != nil && next.DueAt.After(now) {
		n--
	}
	if s.open() && !due.IsZero() {
		coming = append(coming, t.notYetMade(times, due, now, n)...)
	}
	slices.SortStableFunc(coming, byDueAt)
	return coming
}

// notYetMade returns the rule's occurrences from due on that will run, of which at most n are still ahead.
func (t *Timeline) notYetMade(times times, due, now time.Time, n int) (coming []ComingTime) {
	due = t.firstToRun(times, due, now)
	if limit := t.Series.limit(); limit > 0 && !now.Before(due.Add(limit)) {
		due = times.after(now.Add(-limit))
	}
	// A long grace or jitter can put more occurrences in the past than the policy keeps, so that is no bound.
	for range 2 * maxCatchUp {
		isAhead := due.After(now)
		if due.IsZero() || isAhead && n <= 0 {
			break
		}
		if !t.skipsOccurrence(times, due) && t.displacer(due, nil) == nil {
			coming = append(coming, ComingTime{DueAt: due})
			if isAhead {
				n--
			}
		}
		due = times.after(due)
	}
	return coming
}

// addSkip lists a skip as the occurrence that it holds for, or else as a stray. One that has passed is not listed.
func (o *Outlook) addSkip(t *Timeline, times times, skip, now time.Time) {
	skipped := ComingTime{DueAt: times.named(t.Series.skipped(times, skip)), Skipped: true}
	made := t.occurrenceAt(skipped.DueAt)
	if made != nil && !made.FirstDueAt.IsZero() {
		skipped.DueAt, skipped.MovedFrom = made.DueAt, made.FirstDueAt
	}
	switch {
	case !skipped.DueAt.After(now):
	case made != nil && made.State != action.StateCancelled:
	case times.has(orElse(skipped.MovedFrom, skipped.DueAt)):
		o.Times = append(o.Times, skipped)
	case skip.After(now):
		o.StraySkips = append(o.StraySkips, skip)
	}
}
