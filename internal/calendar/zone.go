package calendar

import (
	"regexp"
	"sort"
	"time"
	_ "time/tzdata" // Any process may have to move a series on, and a bare container has no zone database.
)

// Instants and wall times are both counted in seconds here. A wall time is an instant plus the zone's offset.
const (
	day = 24 * 60 * 60
	// reach is longer than any change of a clock, and shorter than the time between two changes in one zone.
	reach = 2 * day
)

// The capitals keep out the other files of a zone directory, such as "localtime", which differ between machines.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]{0,31}(/[A-Z][\w+-]{0,31}){0,2}$`)

var offsetSyntax = regexp.MustCompile(`^[-+]([01]\d|2[0-3]):[0-5]\d$`)

const offsetLayout = "-07:00"

type zone struct {
	*time.Location
	// fixed says that it is UTC or an offset, which have no rules.
	fixed bool
}

func loadZone(name string) (zone, error) {
	switch {
	case name == "" || name == "UTC":
		return zone{time.UTC, true}, nil
	case name == "Local":
		return zone{}, refuse("tz", `cannot be "Local", which differs between machines; use an IANA name, such as "Europe/Berlin"`)
	case offsetSyntax.MatchString(name):
		if parsed, err := time.Parse(offsetLayout, name); err == nil {
			_, offset := parsed.Zone()
			return zone{time.FixedZone(name, offset), true}, nil
		}
	case zoneName.MatchString(name):
		if location, err := time.LoadLocation(name); err == nil {
			return zone{location, false}, nil
		}
	}
	return zone{}, refuse("tz", `%.100q is not a known zone; use an IANA name, such as "Europe/Berlin", or an offset, such as "+01:00"`, name)
}

// ZoneOf gives the zone of a time as a [Spec] takes it: its name if every machine knows that, and else its offset.
func ZoneOf(t time.Time) string {
	name := t.Location().String()
	_, offset := t.Zone()
	if named, err := zones.get(name, loadZone); err == nil && !named.fixed && named.offset(t.Unix()) == int64(offset) {
		return PlainZone(name)
	}
	return PlainZone(t.Format(offsetLayout))
}

// PlainZone gives the empty name for each usual spelling of UTC, and any other name as it is.
func PlainZone(name string) string {
	switch name {
	case "UTC", "Etc/UTC", "+00:00", "-00:00":
		return ""
	}
	return name
}

func (z zone) sameAs(other zone) bool { return z.String() == other.String() }

func (z zone) offset(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(z.Location).Zone()
	return int64(offset)
}

// change looks in (from, from+reach] for the first instant with a new offset. If there is none, it gives the range's end.
// It does not use Time.ZoneBounds, whose answers are not exact in the years that a zone gives by a rule.
func (z zone) change(from int64) (at, before, after int64) {
	before, after = z.offset(from), z.offset(from+reach)
	if before == after {
		return from + reach, before, after
	}
	n := sort.Search(reach, func(i int) bool { return z.offset(from+int64(i)) != before })
	return from + int64(n), before, after
}

// steadyThrough gives an instant in [from, to] up to which the offset stays that of from. It looks some months ahead.
func (z zone) steadyThrough(from, to int64) int64 {
	if z.fixed {
		return to
	}
	offset := z.offset(from)
	for end := min(to, from+100*day); from < end && z.offset(from+reach) == offset; {
		from += reach
	}
	at, _, _ := z.change(from)
	return min(at-1, to)
}

// bounds gives two instants between which lies every instant that a wall time can stand for.
func (z zone) bounds(wall int64) (low, high int64) {
	before, after := z.offset(wall-day), z.offset(wall+day)
	return wall - max(before, after), wall - min(before, after)
}

// instant gives the first time that the clock shows a wall time or, if the clock skips it, the end of the gap.
func (z zone) instant(wall int64) (instant int64, skipped bool) {
	at, before, after := z.change(wall - day)
	if wall-before < at {
		return wall - before, false
	}
	return max(wall-after, at), wall-after < at
}

// timeOf is [zone.instant] for a wall time that is given as if in UTC, and may have a fraction of a second.
func (z zone) timeOf(wall time.Time) time.Time {
	instant, skipped := z.instant(wall.Unix())
	if skipped {
		return time.Unix(instant, 0).UTC()
	}
	return time.Unix(instant, int64(wall.Nanosecond())).UTC()
}
