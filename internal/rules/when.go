package rules

import (
	"time"

	"github.com/unless/unless/internal/input"
)

// When is a fire time: an instant, or a delay. Or it is a series of them. Its zero value is refused.
type When struct {
	at         time.Time
	after      time.Duration
	relative   bool
	recurrence Recurrence
	repeats    bool
	// zoneOfFrom is the zone in which the recurrence's From was given, if that matters and is not UTC.
	zoneOfFrom string
	// accepted says that the rule has been checked, perhaps by a release that took more spellings.
	accepted bool
	// steps is set for a sequence. It is a pointer so that a When can be compared.
	steps *[]Step
}

// At is the fire time t, which is kept exactly.
func At(t time.Time) When { return When{at: t} }

// After is the fire time that lies d after the command's stamp.
func After(d time.Duration) When { return When{after: d, relative: true} }

// Repeats reports whether it is a series.
func (w When) Repeats() bool { return w.repeats }

// Preview returns the first fire times of a series, from its From, or else as if it were declared at now.
func (w When) Preview(now time.Time, count int) ([]time.Time, error) {
	if !w.repeats {
		return nil, input.Refuse("cron", "or rrule or every is needed, to give the times")
	}
	if count < 1 || count > maxPreview {
		return nil, input.Refuse("count", "must be 1 to %d, not %d", maxPreview, count)
	}
	if err := w.validate(now, now); err != nil {
		return nil, err
	}
	times, err := timesOf(w.alone(), now.UTC())
	if err != nil {
		return nil, err
	}
	if w.recurrence.Count > 0 {
		count = min(count, w.recurrence.Count)
	}
	found := []time.Time{}
	for next := times.after(time.Time{}); !next.IsZero() && len(found) < count; next = times.after(next) {
		found = append(found, next)
	}
	return found, nil
}

// From returns the fire time, in UTC, of a command with this stamp. For a sequence, that is its first step's.
func (w When) From(stamp time.Time) time.Time {
	if w.IsSequence() && len(*w.steps) > 0 {
		return (*w.steps)[0].When.From(stamp)
	}
	if w.relative {
		return roundUp(stamp.UTC().Add(w.after))
	}
	return w.at.UTC()
}

func (w When) validate(stamp, now time.Time) error {
	if w.IsSequence() {
		return w.validateSteps(stamp, now)
	}
	if w.repeats {
		return w.validateRecurrence(stamp, now)
	}
	return input.ValidateFireTime(w.field(), w.From(stamp), now)
}

// field names the field of a request that gives a single fire time.
func (w When) field() string {
	if w.relative {
		return "after"
	}
	return "at"
}
