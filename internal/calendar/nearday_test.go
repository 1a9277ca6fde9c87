package calendar

import (
	"testing"
	"time"
)

func TestANearDayFollowsTheClocksOfItsZone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		zone, now, text, first string
		length                 time.Duration
	}{
		{"America/New_York", "2030-03-10T03:00:00Z", "tomorrow", "2030-03-10T05:00:00Z", 23*time.Hour - 1},
		{"America/New_York", "2030-03-10T03:00:00Z", "tomorrow 12:00", "2030-03-10T16:00:00Z", 0},
		{"America/New_York", "2030-11-04T12:00:00Z", "yesterday", "2030-11-03T04:00:00Z", 25*time.Hour - 1},
		// This day has no midnight.
		{"America/Havana", "2024-03-10T12:00:00Z", "today", "2024-03-10T05:00:00Z", 23*time.Hour - 1},
	} {
		location, err := Location(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		day, ok := ParseNearDay(c.text)
		first, last := day.Span(now.In(location))
		if !ok || first.Format(time.RFC3339) != c.first || last.Sub(first) != c.length {
			t.Errorf("%s in %s at %s is %s to %s", c.text, c.zone, c.now, first, last)
		}
	}
}
