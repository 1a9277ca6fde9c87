package moment

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Containers and Windows often have no zone database.
)

var offsetSyntax = regexp.MustCompile(`(?i)^(?:(?:z|utc|gmt)|(?:utc|gmt)? ?([-+])([01]?\d|2[0-3])(?::?([0-5]\d))?)$`)

// ParseZone reads a zone's name, such as Europe/Berlin, UTC or Local, or an offset such as +05:30.
func ParseZone(text string) (*time.Location, error) {
	if strings.EqualFold(text, "local") {
		return time.Local, nil
	}
	if zone := zoneOf(text); zone != nil {
		return zone, nil
	}
	return nil, fmt.Errorf("%.60q is not a time zone such as Europe/Berlin, America/New_York, UTC, Local or +05:30", text)
}

// writtenZone reads what follows a time of day.
func writtenZone(text string) (*time.Location, error) {
	// In "+01:00[Europe/Berlin]" and "+0100 CET" the offset says it all.
	if end := strings.IndexAny(text, "[( "); end > 0 && strings.ContainsAny(text[:end], "+-") {
		text = text[:end]
	}
	if zone := zoneOf(strings.Trim(text, "[]()")); zone != nil {
		return zone, nil
	}
	return nil, fmt.Errorf("ends in %.30q, which is not a clear time zone; write Z, an offset such as -05:00, "+
		"or a name such as America/New_York", text)
}

// inBracketedZone moves an instant to the zone that follows its offset, as in "+01:00[Europe/Berlin]", if the two agree.
func inBracketedZone(instant time.Time, zoneText string) time.Time {
	_, name, _ := strings.Cut(strings.TrimSuffix(zoneText, "]"), "[")
	zone := zoneOf(name)
	if zone == nil {
		return instant
	}
	_, written := instant.Zone()
	if _, named := instant.In(zone).Zone(); named != written {
		return instant
	}
	return instant.In(zone)
}

// zoneOf returns nil also for abbreviations: CST is three zones, and people write EST in summer too.
func zoneOf(text string) *time.Location {
	if m := offsetSyntax.FindStringSubmatch(text); m != nil {
		seconds := number(m[2])*3600 + number(m[3])*60
		if m[1] == "-" {
			seconds = -seconds
		}
		return time.FixedZone(text, seconds)
	}
	if strings.Contains(text, "/") {
		if zone, err := time.LoadLocation(text); err == nil {
			return zone
		}
	}
	return nil
}

// inZone returns the one instant at which the zone's clocks show the wall time, which is given as if in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var instants []time.Time
	for _, days := range [...]int{-1, 0, 1} {
		_, offset := wall.AddDate(0, 0, days).In(zone).Zone()
		instant := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := instant.Zone(); actual == offset && !slices.ContainsFunc(instants, instant.Equal) {
			instants = append(instants, instant)
		}
	}
	switch len(instants) {
	case 0:
		return time.Time{}, fmt.Errorf("does not exist in %s, where the clocks skip it for daylight saving; choose another time", zone)
	case 1:
		return instants[0], nil
	}
	return time.Time{}, fmt.Errorf("comes twice in %s, where the clocks go back after daylight saving; write %s or %s",
		zone, instants[0].Format(time.RFC3339), instants[1].Format(time.RFC3339))
}
