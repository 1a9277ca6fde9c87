package endings

import (
	"testing"
	"time"
)

func TestAnHourKeepsOnlyItsMinutes(t *testing.T) {
	start := time.Date(2030, time.January, 1, 12, 0, 30, 0, time.UTC)
	var hour Hour
	var now time.Time
	for minute := range 3 * Minutes {
		now = start.Add(time.Duration(minute) * time.Minute)
		hour.Add("mail", now, false, now)
		hour.Add("sms", now, true, now)
	}
	hour.Add("mail", start, false, now)

	if len(hour.minutes) != Minutes {
		t.Errorf("%d minutes are kept, want %d", len(hour.minutes), Minutes)
	}
	all := func(string) bool { return true }
	if got := hour.Sum(FirstMinute(now), all); got != (Counts{Completed: 1, Failed: 1}) {
		t.Errorf("the oldest minute has %+v", got)
	}
}
