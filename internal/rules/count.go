package rules

import (
	"time"

	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/input"
)

// A series with a count has the first so many times of its calendar from an instant on, whether they run or not.
// So its end depends on neither skips nor pauses, nor on the order in which they arrive.
// The declaration finds the last of those times, and no later decision has to count.

// justNow is how far before its stamp a start may lie, and yet be the caller's "now". Nothing runs before the stamp,
// so counting such a start would give the caller one occurrence too few.
const justNow = time.Minute

// GivenCount returns the Count of a recurrence whose user has given n. Zero would mean no end, so it
// becomes a count that is refused.
func GivenCount(n int) int {
	if n == 0 {
		return -1
	}
	return n
}

func validateCount(count int) error {
	if count < 0 || count > calendar.MaxCount {
		return input.Refuse("count", "must be from 1 to %d; leave it out for a series with no end", calendar.MaxCount)
	}
	return nil
}

// countFrom returns the instant from which a declaration counts, or zero if it has no count. It goes on with the
// count of old, which may be nil, if it has the same rule and no new start. So a new price adds no instalment.
func (w When) countFrom(old *series, declared *Event) (time.Time, error) {
	if w.recurrence.Count == 0 {
		return time.Time{}, nil
	}
	given := w.recurrence.From
	goesOn := old != nil && old.Count > 0 && old.hasRuleOf(declared)
	if !goesOn || !given.IsZero() && !given.Equal(orElse(old.From, old.FirstIssuedAt)) {
		alone, err := timesOf(w.alone(), declared.IssuedAt)
		from := later(alone.first, declared.Recurrence.From) // It may have taken over a start that is to come.
		if declared.IssuedAt.Sub(from) < justNow {
			from = later(from, declared.IssuedAt)
		}
		return from, err
	}
	if old.TimeZone == declared.Recurrence.TimeZone {
		return old.CountFrom, nil
	}
	// In another zone the first occurrence may lie before that instant, or an earlier one after it.
	oldTimes, err := old.times()
	if err != nil {
		return time.Time{}, err
	}
	newTimes, err := timesOf(*declared.Recurrence, declared.IssuedAt)
	first := oldTimes.calendar.Nth(1, old.CountFrom)
	return orElse(newTimes.calendar.Counterpart(first, oldTimes.calendar), old.CountFrom), err
}

// startCount notes in a declaration where its count begins and ends. The stamp is the one that fixes its times.
func (declared *Event) startCount(from, stamp time.Time) error {
	r := *declared.Recurrence
	if r.Count == 0 {
		return nil
	}
	times, err := timesOf(r, stamp)
	declared.CountFrom = orElse(from, times.first)
	declared.CountThrough = times.calendar.Nth(r.Count, declared.CountFrom)
	return err
}
