package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// maxYearsAgo catches Unix seconds that were taken for milliseconds, which give January 1970.
const maxYearsAgo = 10

// validateAge refuses a fire time that is too long ago to be meant.
func validateAge(when When, stamp, now time.Time) error {
	if when.repeats {
		return validateSeriesAge(when.recurrence, now)
	}
	due := when.From(stamp)
	if !isAncient(due, now) {
		return nil
	}
	field := "at"
	if when.relative {
		field = "after"
	}
	return refuseAge(field, "gives the fire time", due)
}

// validateSeriesAge lets a series count from any date, such as a birthday, but not from an odd second of January 1970.
func validateSeriesAge(r action.Recurrence, now time.Time) error {
	if !r.Until.IsZero() && isAncient(r.Until, now) {
		return refuseAge("until", "is", r.Until)
	}
	inJanuary1970 := r.From.Year() == 1970 && r.From.Month() == time.January
	if inJanuary1970 && !r.From.Equal(r.From.Truncate(time.Minute)) {
		return refuseAge("at", "is", r.From)
	}
	return nil
}

// validateStampAge refuses such a stamp on a command that it would leave without effect.
func validateStampAge(stamp, now time.Time) error {
	if !isAncient(stamp, now) {
		return nil
	}
	return refuseAge("issued_at", "is", stamp)
}

func refuseAge(field, verb string, t time.Time) error {
	return Refuse(field, "%s %s, which is over %d years ago; were seconds taken for milliseconds?",
		verb, t.UTC().Format(time.RFC3339), maxYearsAgo)
}

func isAncient(t, now time.Time) bool {
	// Most times are recent, and the calendar is costly.
	const surelyRecent = maxYearsAgo * 365 * 24 * time.Hour
	return now.Sub(t) > surelyRecent && t.Before(now.AddDate(-maxYearsAgo, 0, 0))
}
