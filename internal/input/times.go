package input

import "time"

const (
	maxYearsAhead = 100
	// maxYearsAgo catches Unix seconds that were taken for milliseconds, which give January 1970.
	maxYearsAgo  = 10
	maxStampLead = time.Minute
	year         = 365 * 24 * time.Hour
)

// MaxSpan bounds a grace, a start window or a wait, so that sums of times cannot overflow.
const MaxSpan = maxYearsAhead * year

// ValidateSpan checks a duration that may be zero.
func ValidateSpan(field string, span time.Duration) error {
	if span < 0 || span > MaxSpan {
		return Refuse(field, "must be between 0 and %d years, not %s", maxYearsAhead, span)
	}
	return nil
}

// ValidatePause checks the longest that a countdown is to stop.
func ValidatePause(length time.Duration) error {
	if length <= 0 || length > MaxSpan {
		return Refuse("for", "must be more than 0 and at most %d years, not %s", maxYearsAhead, length)
	}
	return nil
}

// ValidateStamp checks the time at which a command was given.
func ValidateStamp(stamp, now time.Time) error {
	if stamp.Unix() < 0 {
		return Refuse("issued_at", "must not be the zero time or before 1970")
	}
	if stamp.After(now.Add(maxStampLead)) {
		lead := stamp.Sub(now).Round(time.Millisecond)
		return Refuse("issued_at", "is %s ahead of the clock; the limit is 1 minute", lead)
	}
	return nil
}

// ValidateStampAge refuses a stamp that is too long ago to be meant. It is for commands that such a stamp would leave
// without effect.
func ValidateStampAge(stamp, now time.Time) error {
	if IsAncient(stamp, now) {
		return RefuseAge("issued_at", stamp)
	}
	return nil
}

// ValidateFireTime checks that the field gives a fire time from 1970 to 100 years ahead.
func ValidateFireTime(field string, due, now time.Time) error {
	switch {
	case due.IsZero():
		return Refuse(field, "is missing or the zero time: a fire time is needed")
	case due.Unix() < 0:
		return Refuse(field, "gives the fire time %s, which is before 1970", due.Format(time.RFC3339))
	case due.Sub(now) > MaxSpan && due.After(now.AddDate(maxYearsAhead, 0, 0)):
		return Refuse(field, "gives the fire time %s, which is over %d years ahead", due.Format(time.RFC3339), maxYearsAhead)
	}
	return nil
}

// ValidateFireTimeAge refuses a fire time that is too long ago to be meant.
func ValidateFireTimeAge(field string, due, now time.Time) error {
	if IsAncient(due, now) {
		return refuseAge(field, "gives the fire time", due)
	}
	return nil
}

// IsAncient reports whether a time is too long ago to be meant.
func IsAncient(t, now time.Time) bool {
	// Most times are recent, and the calendar is costly.
	const surelyRecent = maxYearsAgo * year
	return now.Sub(t) > surelyRecent && t.Before(now.AddDate(-maxYearsAgo, 0, 0))
}

// RefuseAge returns the error for a field whose time is too long ago to be meant.
func RefuseAge(field string, t time.Time) error { return refuseAge(field, "is", t) }

func refuseAge(field, verb string, t time.Time) error {
	return Refuse(field, "%s %s, which is over %d years ago; were seconds taken for milliseconds?",
		verb, t.UTC().Format(time.RFC3339), maxYearsAgo)
}
