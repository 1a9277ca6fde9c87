package rules

import (
	"cmp"
	"strings"
	"time"

	"github.com/unless/unless/action"
)

// When is a fire time: an instant, or a delay. Or it is a series of them. Its zero value is refused.
type When struct {
	at         time.Time
	after      time.Duration
	relative   bool
	recurrence action.Recurrence
	repeats    bool
}

// At is the fire time t, which is kept exactly.
func At(t time.Time) When { return When{at: t} }

// After is the fire time that lies d after the command's stamp.
func After(d time.Duration) When { return When{after: d, relative: true} }

// Repeat is a series of fire times.
func Repeat(r action.Recurrence) When {
	// Declarations are compared, so each thing has one spelling.
	r.Cron, r.From, r.Until = strings.Join(strings.Fields(r.Cron), " "), r.From.UTC(), r.Until.UTC()
	if r.CatchUp == action.CatchUpLatest {
		r.CatchUp = ""
	}
	if r.TimeZone == "UTC" {
		r.TimeZone = ""
	}
	return When{recurrence: r, repeats: true}
}

// Repeats reports whether it is a series.
func (w When) Repeats() bool { return w.repeats }

// Recurrence returns that of a series.
func (w When) Recurrence() action.Recurrence { return w.recurrence }

// Preview returns the first fire times of a series, from its From, or else as if it were declared at now.
func (w When) Preview(now time.Time, count int) ([]time.Time, error) {
	if !w.repeats {
		return nil, Refuse("cron", "or every is needed, to give the times")
	}
	if count < 1 || count > maxPreview {
		return nil, Refuse("count", "must be 1 to %d, not %d", maxPreview, count)
	}
	if err := w.validate(now, now); err != nil {
		return nil, err
	}
	times, err := timesOf(w.recurrence, now.UTC())
	if err != nil {
		return nil, err
	}
	found := []time.Time{}
	for next := times.after(time.Time{}); !next.IsZero() && len(found) < count; next = times.after(next) {
		found = append(found, next)
	}
	return found, nil
}

// From returns the fire time, in UTC, of a command with this stamp.
func (w When) From(stamp time.Time) time.Time {
	if w.relative {
		return roundUp(stamp.UTC().Add(w.after))
	}
	return w.at.UTC()
}

func (w When) validate(stamp, now time.Time) error {
	if w.repeats {
		return validateRecurrence(w.recurrence, stamp, now)
	}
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

func validateRecurrence(r action.Recurrence, stamp, now time.Time) error {
	switch interval := r.Every != 0 || r.Months != 0; {
	case r.Cron == "" && !interval:
		return Refuse("every", "must be at least 1s or a month, unless cron gives a rule")
	case r.Cron != "" && interval, r.Every != 0 && r.Months != 0:
		return Refuse("every", "and cron are both given; give one rule or one interval")
	case r.CatchUp != "" && r.CatchUp != action.CatchUpAll:
		return Refuse("catch_up", "must be latest or all, not %.32q", r.CatchUp)
	case !r.Until.IsZero() && (r.Until.Unix() < 0 || r.Until.Year() > 9999):
		return Refuse("until", "must be in the years 1970 to 9999")
	case !r.Until.IsZero() && r.Until.Before(r.From):
		return Refuse("until", "is before at, so the series would never fire")
	}
	if !r.From.IsZero() {
		if err := At(r.From).validate(stamp, now); err != nil {
			return err
		}
	}
	_, err := timesOf(r, stamp)
	return cmp.Or(err, validateSpan("jitter", r.Jitter))
}
