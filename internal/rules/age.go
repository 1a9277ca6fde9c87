package rules

import (
	"time"

	"github.com/unless/unless/internal/input"
)

// validateAge refuses a fire time that is too long ago to be meant.
func validateAge(when When, stamp, now time.Time) error {
	if when.IsSequence() {
		return nil // Each step is checked by itself.
	}
	if when.repeats {
		return validateSeriesAge(when.recurrence, now)
	}
	return input.ValidateFireTimeAge(when.field(), when.From(stamp), now)
}

// validateSeriesAge lets a series count from any date, such as a birthday, but not from an odd second of January 1970.
func validateSeriesAge(r Recurrence, now time.Time) error {
	if !r.Until.IsZero() && input.IsAncient(r.Until, now) {
		return input.RefuseAge("until", r.Until)
	}
	inJanuary1970 := r.From.Year() == 1970 && r.From.Month() == time.January
	if inJanuary1970 && !r.From.Equal(r.From.Truncate(time.Minute)) {
		return input.RefuseAge("at", r.From)
	}
	return nil
}
