package calendar

import "time"

// maxShift is further than a change of a zone's rules moves an occurrence, and much less than half a day.
const maxShift = 3 * time.Hour

// Match gives the occurrence that t stands for, where t was an occurrence by another version of the zone's rules.
// It gives t itself if that is still an occurrence, or if no other can be the same one.
func (c Calendar) Match(t time.Time) time.Time {
	if !c.shifts || c.has(t) {
		return t
	}
	// Nearly every change is of one hour, which may take an occurrence past its neighbours.
	switch early, late := t.Add(-time.Hour), t.Add(time.Hour); {
	case c.has(early):
		return early
	case c.has(late):
		return late
	}
	early, late := c.Last(1, t.Add(-maxShift), t), c.After(t)
	switch {
	case !late.IsZero() && late.Sub(t) <= maxShift && late.Sub(t) < t.Sub(early):
		return late
	case !early.IsZero():
		return early
	}
	return t
}

// Counterpart gives the occurrence that is to c what t is to other, whose spec differs at most in its zone.
func (c Calendar) Counterpart(t time.Time, other Calendar) time.Time {
	t = other.Match(t)
	switch own := c.rule.(type) {
	case numbered:
		if theirs, ok := other.rule.(numbered); ok && other.has(t) {
			return own.at(theirs.index(t))
		}
	case stepped:
		ours, theirs := own.wallZone(), zone{}
		if rule, ok := other.rule.(stepped); ok {
			theirs = rule.wallZone()
		}
		if ours.Location != nil && theirs.Location != nil && !ours.sameAs(theirs) {
			instant, _ := ours.instant(t.Unix() + theirs.offset(t.Unix()))
			return c.Match(time.Unix(instant, 0).UTC())
		}
	}
	return t
}

// wallZone gives the zone by whose clock the rule fires, or the zero value if it fires alike in each hour.
func (s stepped) wallZone() zone {
	switch rule := s.stepper.(type) {
	case *event:
		return rule.zone
	case zoned:
		if cron, ok := rule.wall.(*wallRule); ok && !cron.everyHour {
			return rule.zone
		}
	}
	return zone{}
}

func (c Calendar) has(t time.Time) bool { return c.After(t.Add(-time.Nanosecond)).Equal(t) }
