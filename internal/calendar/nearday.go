package calendar

import (
	"regexp"
	"strings"
	"time"
)

var (
	nearDaySyntax = regexp.MustCompile(`^(yesterday|today|tomorrow)(?: (\d?\d:\d\d))?$`)
	daysFromToday = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}
)

// NearDay is yesterday, today or tomorrow, whole or at a time of day, as in "tomorrow 12:00".
type NearDay struct {
	fromToday     int
	whole         bool
	sinceMidnight time.Duration
}

// ParseNearDay reports whether the text is one.
func ParseNearDay(text string) (NearDay, bool) {
	m := nearDaySyntax.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), " ")))
	if m == nil {
		return NearDay{}, false
	}
	d := NearDay{fromToday: daysFromToday[m[1]], whole: m[2] == ""}
	if d.whole {
		return d, true
	}
	clock, err := time.Parse("15:04", m[2])
	d.sinceMidnight = time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute
	return d, err == nil
}

// Span gives the day's first and last instant in the zone of now. For a time of day, both are that time.
func (d NearDay) Span(now time.Time) (first, last time.Time) {
	z := zone{Location: now.Location()}
	midnight := time.Date(now.Year(), now.Month(), now.Day()+d.fromToday, 0, 0, 0, 0, time.UTC)
	first = z.timeOf(midnight.Add(d.sinceMidnight))
	if !d.whole {
		return first, first
	}
	return first, z.timeOf(midnight.AddDate(0, 0, 1)).Add(-time.Nanosecond)
}

// Location finds a zone by a name or an offset that a [Spec] takes.
func Location(name string) (*time.Location, error) {
	z, err := zones.get(name, loadZone)
	return z.Location, err
}
