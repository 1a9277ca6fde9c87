package rules

import "time"

// maxYearsAgo catches Unix seconds that were taken for milliseconds, which give January 1970.
const maxYearsAgo = 10

// validateAge refuses a fire time that is too long ago to be meant. A series may count from any date, such as a birthday.
func validateAge(when When, stamp, now time.Time) error {
	if when.repeats {
		return nil
	}
	due := when.From(stamp)
	if !isAncient(due, now) {
		return nil
	}
	field := "at"
	if when.relative {
		field = "after"
	}
	return Refuse(field, "gives the fire time %s, which is over %d years ago; were seconds taken for milliseconds?",
		due.Format(time.RFC3339), maxYearsAgo)
}

// validateStampAge refuses such a stamp on a command that it would leave without effect.
func validateStampAge(stamp, now time.Time) error {
	if !isAncient(stamp, now) {
		return nil
	}
	return Refuse("issued_at", "is %s, which is over %d years ago; were seconds taken for milliseconds?",
		stamp.UTC().Format(time.RFC3339), maxYearsAgo)
}

func isAncient(t, now time.Time) bool {
	// Most times are recent, and the calendar is costly.
	const surelyRecent = maxYearsAgo * 365 * 24 * time.Hour
	return now.Sub(t) > surelyRecent && t.Before(now.AddDate(-maxYearsAgo, 0, 0))
}
