package rules

import (
	"time"

	"github.com/unless/unless/internal/calendar"
)

// times is the fire times of a series: those of a calendar from first to last. A zero last means no end.
type times struct {
	calendar    calendar.Calendar
	first, last time.Time
}

// timesOf gives the times of a recurrence that is declared with this stamp, those before the stamp included if it has a
// From.
func timesOf(r Recurrence, stamp time.Time) (times, error) {
	anchor := orElse(r.From, stamp)
	spec := calendar.Spec{Cron: r.Cron, RRule: r.RRule, Every: r.Every, Months: r.Months, Zone: r.TimeZone, Anchor: anchor}
	parsed, err := calendar.Parse(spec)
	t := times{calendar: parsed, first: anchor, last: r.Until}
	if !r.isRule() && r.From.IsZero() {
		t.first = stamp.Add(1) // The stamp anchors an interval, and is itself no occurrence.
	}
	return t, err
}

// after returns the first time that is later than t, or zero.
func (ts times) after(t time.Time) time.Time {
	next := ts.calendar.After(later(t, ts.first.Add(-1)))
	if !ts.last.IsZero() && next.After(ts.last) {
		return time.Time{}
	}
	return next
}

// latestFor returns the instant up to which an occurrence reaches. That is its fire time, unless it was made by other
// rules of the zone than this process has. If these put it later, it must not be made there again.
func (ts times) latestFor(due time.Time) time.Time { return later(due, ts.calendar.Match(due)) }

// lastOf returns the earliest of the last n times between from and to, or zero.
func (ts times) lastOf(n int, from, to time.Time) time.Time {
	from = later(from, ts.first)
	to = sooner(to, ts.last)
	if to.Before(from) {
		return time.Time{}
	}
	return ts.calendar.Last(n, from, to)
}

func (ts times) has(t time.Time) bool { return ts.after(t.Add(-1)).Equal(t) }
