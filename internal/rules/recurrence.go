package rules

import (
	"cmp"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/input"
)

// Recurrence is the stored form of an [action.Recurrence], which explains the fields.
// They have no cbor numbers, since format 3 stores them under these names.
type Recurrence struct {
	Cron     string         `json:"cron,omitempty"`
	RRule    string         `json:"rrule,omitempty"`
	Every    time.Duration  `json:"every,omitempty"`
	Months   int            `json:"months,omitempty"`
	TimeZone string         `json:"tz,omitempty"`
	From     time.Time      `json:"from,omitzero"`
	Until    time.Time      `json:"until,omitzero"`
	Count    int            `json:"count,omitempty"`
	CatchUp  action.CatchUp `json:"catch_up,omitempty"`
	Jitter   time.Duration  `json:"jitter,omitempty"`
}

// isRule reports whether its times come from a rule, and so do not count from a start as an interval's do.
func (r Recurrence) isRule() bool { return r.Cron != "" || r.RRule != "" }

// Repeat is a series of fire times. With no TimeZone, it counts in the zone of its RRule, or else in that of From.
func Repeat(given action.Recurrence) When {
	r := Recurrence(given)
	w := When{repeats: true}
	if r.RRule != "" {
		r.RRule, r.TimeZone = calendar.TidyRRule(r.RRule, r.TimeZone)
	}
	if r.TimeZone == "" && !r.From.IsZero() {
		zone := calendar.ZoneOf(r.From)
		if usesZone(r.Every, zone) {
			w.zoneOfFrom = zone
		}
	}
	// Declarations are compared, so each thing has one spelling.
	r.Cron = strings.Join(strings.Fields(r.Cron), " ")
	r.From, r.Until = r.From.UTC(), r.Until.UTC()
	r.CatchUp = cmp.Or(r.CatchUp, action.CatchUpAll)
	w.recurrence = r
	return w
}

// StoredRepeat is the series whose [When.Recurrence] was stored after it had been accepted.
func StoredRepeat(r Recurrence, zoneOfFrom string) When {
	r.CatchUp = catchUpOf(r)
	return When{recurrence: r, zoneOfFrom: zoneOfFrom, repeats: true, accepted: true}
}

// catchUpOf gives the policy of a stored recurrence. Format 2 stores latest as none.
func catchUpOf(stored Recurrence) action.CatchUp {
	return cmp.Or(stored.CatchUp, action.CatchUpLatest)
}

// Recurrence returns that of a series as it was given, with its times in UTC, and the zone that From was given in.
func (w When) Recurrence() (r Recurrence, zoneOfFrom string) {
	return w.recurrence, w.zoneOfFrom
}

// alone returns the recurrence that the declaration has on a key with no series.
func (w When) alone() Recurrence {
	r := w.recurrence
	r.TimeZone = calendar.PlainZone(cmp.Or(r.TimeZone, w.zoneOfFrom))
	return r
}

// following returns the recurrence that a declaration with this stamp has in the place of old, and whether it keeps
// old's times. It takes from old the From and the zone that it does not give.
// So a declaration that changes only the payload moves no fire time, and neither does one whose From is the same
// instant in another zone, as when a database has returned it in UTC.
func (w When) following(old Recurrence, stamp time.Time) (r Recurrence, keepsTimes bool) {
	r = w.alone()
	if r.Every != old.Every || r.Months != old.Months {
		return r, false
	}
	keepsFrom := r.From.IsZero() || r.From.Equal(old.From)
	sameRule := r.Cron == old.Cron && r.RRule == old.RRule
	switch {
	case !r.isRule():
	case r.From.IsZero():
		keepsFrom = sameRule
		if sameRule {
			r.From = old.From
		}
	default:
		// A rule does not count from its From, so one that has passed is nothing new.
		keepsFrom = keepsFrom || sameRule && !r.From.After(stamp)
	}
	if keepsFrom && w.recurrence.TimeZone == "" {
		r.TimeZone = old.TimeZone
	}
	if r.isRule() || !keepsFrom || !r.From.IsZero() && !sameZone(r, old) {
		return r, false
	}
	r.From = old.From
	return r, true
}

// sameZone reports whether two recurrences count in one zone, or in zones that make no difference to them.
func sameZone(a, b Recurrence) bool {
	counted := func(r Recurrence) string {
		if !usesZone(r.Every, r.TimeZone) {
			return ""
		}
		return calendar.PlainZone(r.TimeZone)
	}
	return counted(a) == counted(b)
}

func usesZone(every time.Duration, zone string) bool {
	return calendar.Spec{Every: every, Zone: zone}.UsesZone()
}

// TakesTimesFrom reports whether a declaration has no times of its own, and counts from those of an earlier one.
func (w When) TakesTimesFrom(earlier When) bool {
	r, keepsTimes := w.following(earlier.alone(), time.Time{})
	return w.recurrence.From.IsZero() && (keepsTimes || r != w.alone())
}

func (w When) validateRecurrence(stamp, now time.Time) error {
	r := w.alone()
	interval := r.Every != 0 || r.Months != 0
	switch {
	case !r.isRule() && !interval:
		return input.Refuse("every", "must be at least 1s or a month, unless cron or rrule gives a rule")
	case r.RRule != "" && (r.Cron != "" || interval):
		return input.Refuse("rrule", "cannot go with cron or every; give one rule or one interval")
	case r.Cron != "" && interval, r.Every != 0 && r.Months != 0:
		return input.Refuse("every", "and cron are both given; give one rule or one interval")
	case r.CatchUp != action.CatchUpLatest && r.CatchUp != action.CatchUpAll:
		return input.Refuse("catch_up", "must be latest or all, not %.32q", r.CatchUp)
	case !r.Until.IsZero() && (r.Until.Unix() < 0 || r.Until.Year() > 9999):
		return input.Refuse("until", "must be in the years 1970 to 9999")
	case !r.Until.IsZero() && r.Until.Before(r.From):
		return input.Refuse("until", "is before at, so the series would never fire")
	}
	if !r.From.IsZero() {
		if err := At(r.From).validate(stamp, now); err != nil {
			return err
		}
	}
	if r.Cron != "" && !w.accepted {
		if err := calendar.CheckDialect(r.Cron); err != nil {
			return err
		}
	}
	_, err := timesOf(r, stamp)
	return cmp.Or(err, validateCount(r.Count), input.ValidateSpan("jitter", r.Jitter))
}
