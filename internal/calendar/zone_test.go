package calendar

import (
	"testing"
	"time"
)

func TestTheZoneOfATimeIsItsNameOrElseItsOffset(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for location, want := range map[*time.Location]string{
		time.UTC:                         "",
		berlin:                           "Europe/Berlin",
		time.FixedZone("", 0):            "",
		time.FixedZone("", -12600):       "-03:30",
		time.FixedZone("Local", 3600):    "+01:00",
		time.FixedZone("Japan", 3600):    "+01:00",
		time.FixedZone("no zone", 19800): "+05:30",
	} {
		if got := ZoneOf(time.Date(2047, time.March, 1, 0, 0, 0, 0, location)); got != want {
			t.Errorf("%q gives %q, want %q", location, got, want)
		}
	}
}
