// Package calendar says when a series fires: by a cron rule or an rrule, at an interval, or every so many months.
// All occurrences lie in the years 1970 to 2261, so each fits in an int64 of nanoseconds.
package calendar

import (
	"fmt"
	"time"

	"github.com/unless/unless/action"
)

const (
	maxEvery  = 36525 * 24 * time.Hour
	maxMonths = 1200
)

var (
	earliest = time.Unix(0, 0).UTC()
	latest   = time.Date(2262, 1, 1, 0, 0, 0, -1, time.UTC)
)

// Spec describes a calendar. Exactly one of Cron, RRule, Every and Months is set, which the caller checks.
type Spec struct {
	Cron string
	// RRule is as [TidyRRule] gives it.
	RRule  string
	Every  time.Duration
	Months int
	// Zone is an IANA name, or an offset such as "+01:00". The empty name is UTC. Whole days of Every count on its calendar.
	Zone string
	// Anchor is occurrence 0 of Every or Months, and none comes before it. Cron and RRule do not use it.
	Anchor time.Time
}

// Calendar is a set of occurrences. It is safe for concurrent use, and its zero value has none.
type Calendar struct {
	rule rule
	// shifts says that a change of the zone's rules moves the occurrences.
	shifts bool
}

// A rule is asked only about ranges with earliest <= from <= to <= latest. Both ends are included.
type rule interface {
	last(n int, from, to time.Time) time.Time
	count(from, to time.Time, limit int) int
	first(from time.Time) time.Time
	nth(n int, from time.Time) time.Time
}

// Parse checks a spec and gives its calendar. Its errors are of type *action.InputError.
func Parse(spec Spec) (Calendar, error) {
	zone, err := zones.get(spec.Zone, loadZone)
	if err != nil {
		return Calendar{}, err
	}
	switch {
	case spec.Cron != "":
		wall, err := wallRules.get(spec.Cron, parseCron)
		if err != nil {
			return Calendar{}, err
		}
		return Calendar{stepped{zoned{wall, zone, wall.repeats}}, !zone.fixed && !wall.everyHour}, nil
	case spec.RRule != "":
		event, err := loadEvent(spec.RRule, zone)
		if err != nil {
			return Calendar{}, err
		}
		return Calendar{stepped{event}, !zone.fixed}, nil
	case spec.Months < 0 || spec.Months > maxMonths:
		return Calendar{}, refuse("every", "must be from 1 to %d months, not %d", maxMonths, spec.Months)
	case spec.Months > 0:
		return Calendar{numbered{months{spec.Anchor.In(zone.Location), spec.Months, zone}}, !zone.fixed}, nil
	case spec.Every < time.Second || spec.Every > maxEvery:
		return Calendar{}, refuse("every", "must be from 1s to 100 years, not %s", spec.Every)
	case wholeDays(spec.Every) && !zone.fixed:
		return Calendar{numbered{days{spec.Anchor.In(zone.Location), int64(spec.Every / (day * time.Second)), zone}}, true}, nil
	}
	return Calendar{rule: numbered{newInterval(spec.Anchor, spec.Every)}}, nil
}

// UsesZone reports whether the occurrences would be other ones in UTC.
func (s Spec) UsesZone() bool {
	return s.Every == 0 || wholeDays(s.Every) && !offsetSyntax.MatchString(s.Zone)
}

func wholeDays(every time.Duration) bool { return every%(day*time.Second) == 0 }

// After gives the first occurrence strictly after t, in UTC, or zero if there is none before the year 2262.
func (c Calendar) After(t time.Time) time.Time {
	from, _, ok := c.clamp(t.Add(time.Nanosecond), latest)
	if !ok || t.After(latest) {
		return time.Time{}
	}
	if next := c.rule.first(from); !next.After(latest) {
		return next
	}
	return time.Time{}
}

// Nth gives occurrence n, where 1 is the first that is not before from, or zero if there are fewer.
// For a rule, its cost grows with the days that they span.
func (c Calendar) Nth(n int, from time.Time) time.Time {
	from, _, ok := c.clamp(from, latest)
	if !ok || n < 1 {
		return time.Time{}
	}
	return c.rule.nth(n, from)
}

// Last gives the earliest of the last n occurrences in [from, to], or zero if there is none.
// Its cost grows with n, and not with the length of the range.
func (c Calendar) Last(n int, from, to time.Time) time.Time {
	from, to, ok := c.clamp(from, to)
	if !ok || n < 1 {
		return time.Time{}
	}
	return c.rule.last(n, from, to)
}

// Count gives the number of occurrences in [from, to], or limit if that is less.
// A rule is counted one occurrence at a time, so limit bounds the cost.
func (c Calendar) Count(from, to time.Time, limit int) int {
	from, to, ok := c.clamp(from, to)
	if !ok || limit < 1 {
		return 0
	}
	return c.rule.count(from, to, limit)
}

// clamp cuts a range down to the years that have occurrences, and says whether any can be left.
func (c Calendar) clamp(from, to time.Time) (_, _ time.Time, ok bool) {
	if from.Before(earliest) {
		from = earliest
	}
	if to.After(latest) {
		to = latest
	}
	return from.UTC(), to.UTC(), c.rule != nil && !from.After(to)
}

func refuse(field, format string, args ...any) error {
	return &action.InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
