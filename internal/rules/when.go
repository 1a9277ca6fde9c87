package rules

import "time"

// When is a fire time: an instant, or a delay. Its zero value is refused.
type When struct {
	at       time.Time
	after    time.Duration
	relative bool
}

// At is the fire time t, which is kept exactly.
func At(t time.Time) When { return When{at: t} }

// After is the fire time that lies d after the command's stamp.
func After(d time.Duration) When { return When{after: d, relative: true} }

// From returns the fire time, in UTC, of a command with this stamp.
func (w When) From(stamp time.Time) time.Time {
	if w.relative {
		return roundUp(stamp.UTC().Add(w.after))
	}
	return w.at.UTC()
}

func (w When) validate(stamp, now time.Time) error {
	field := "at"
	if w.relative {
		field = "after"
	}
	switch due := w.From(stamp); {
	case due.IsZero():
		return Refuse(field, "is missing or the zero time: a fire time is needed")
	case due.Unix() < 0:
		return Refuse(field, "gives the fire time %s, which is before 1970", due.Format(time.RFC3339))
	case due.Sub(now) > maxSpan && due.After(now.AddDate(maxYearsAhead, 0, 0)):
		return Refuse(field, "gives the fire time %s, which is over %d years ahead", due.Format(time.RFC3339), maxYearsAhead)
	}
	return nil
}
