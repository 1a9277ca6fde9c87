package calendar

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

func TestAWindowGivesItsNextOpening(t *testing.T) {
	// 7 January 2030 is a Monday. Berlin's clocks change on 31 March and 27 October.
	for _, test := range []struct{ window, zone, from, want string }{
		{"MON-FRI 08:00-20:00", "Europe/Berlin", "2030-01-07T07:59:59.5+01:00", "2030-01-07T08:00:00+01:00"},
		{"MON-FRI 08:00-20:00", "Europe/Berlin", "2030-01-07T19:59:59.5+01:00", "2030-01-07T19:59:59.5+01:00"},
		{"MON-FRI 08:00-20:00", "Europe/Berlin", "2030-01-11T20:00:00+01:00", "2030-01-14T08:00:00+01:00"},
		{"MON-FRI 08:00-20:00", "Europe/Berlin", "2030-03-29T21:00:00+01:00", "2030-04-01T08:00:00+02:00"},
		{"SUN 22:00-06:00", "UTC", "2030-01-07T05:00:00Z", "2030-01-07T05:00:00Z"},
		{"SUN 22:00-06:00", "UTC", "2030-01-06T05:00:00Z", "2030-01-06T22:00:00Z"},
		{"sun - thu 9:00 – 12:00, 13:00-24:00", "+05:30", "2030-01-06T12:00:00+05:30", "2030-01-06T13:00:00+05:30"},
		{"MON,WED 08:00-09:00; SAT 10:00-14:00", "UTC", "2030-01-09T09:00:00Z", "2030-01-12T10:00:00Z"},
		{"02:30-04:00", "Europe/Berlin", "2030-03-31T01:00:00+01:00", "2030-03-31T03:00:00+02:00"},
		{"SUN 02:00-03:00", "Europe/Berlin", "2030-03-24T03:00:00+01:00", "2030-04-07T02:00:00+02:00"},
		{"02:00-02:30", "Europe/Berlin", "2030-10-27T02:45:00+02:00", "2030-10-27T02:00:00+01:00"},
	} {
		window, err := ParseWindow(test.window, test.zone)
		from, fromErr := time.Parse(time.RFC3339Nano, test.from)
		want, wantErr := time.Parse(time.RFC3339Nano, test.want)
		if err := errors.Join(err, fromErr, wantErr); err != nil {
			t.Fatal(err)
		}
		if got := window.Opening(from); !got.Equal(want) {
			t.Errorf("%q from %s opens at %s, want %s", test.window, test.from, got, test.want)
		}
	}
}

func TestAWindowOpensWhenTheClockFirstShowsItsHours(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	// Each of these days is just before a change: at midnight, by half an hour, and by a whole day.
	changes := map[string]time.Time{
		"America/Havana":      time.Date(2030, time.March, 8, 0, 0, 0, 0, time.UTC),
		"America/Santiago":    time.Date(2030, time.April, 5, 0, 0, 0, 0, time.UTC),
		"Australia/Lord_Howe": time.Date(2030, time.April, 5, 0, 0, 0, 0, time.UTC),
		"Pacific/Apia":        time.Date(2011, time.December, 28, 0, 0, 0, 0, time.UTC),
	}
	const step = 15 * time.Minute
	for zone, before := range changes {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		for range 60 {
			weekday := 4 + random.IntN(3)
			begin := time.Time{}.Add(time.Duration(random.IntN(32)-16) * step)
			length := time.Duration(1+random.IntN(8)) * step
			text := dayNames[weekday] + " " + begin.Format("15:04-") + begin.Add(length).Format("15:04")
			isOpen := func(at time.Time) bool {
				at = at.In(location)
				wall := time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), 0, 0, time.UTC)
				for since := time.Duration(0); since < length; since += step {
					if wall.Add(-since).Format("Mon 15:04") == time.Weekday((weekday + 1) % 7).String()[:3]+begin.Format(" 15:04") {
						return true
					}
				}
				return false
			}
			from := before.Add(time.Duration(random.IntN(300)) * step)
			want := from
			for !isOpen(want) {
				want = want.Add(step)
			}
			window, err := ParseWindow(text, zone)
			if err != nil {
				t.Fatal(err)
			}
			if got := window.Opening(from); !got.Equal(want) {
				t.Fatalf("%q in %s from %s opens at %s, want %s", text, zone, from, got, want)
			}
		}
	}
}

func TestABadWindowIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		" ":                        "must be days and hours",
		"MON-FRI":                  "no range of hours",
		"MON-FRI 8-20":             "no range of hours",
		"MON 08:60-09:00":          "no range of hours",
		"1-5 08:00-20:00":          "no day",
		"MON 08:00-20:00 TUE":      "must be days and hours",
		"08:00-08:00":              "00:00-24:00",
		"24:00-06:00":              "end by 24:00",
		"08:00-24:01":              "end by 24:00",
		"MON\r08:00-20:00":         "control character",
		strings.Repeat("MON,", 26): "the limit is 100",
	} {
		_, err := ParseWindow(text, "UTC")
		if refused, ok := errors.AsType[*action.InputError](err); !ok || refused.Field != "window" ||
			!strings.Contains(refused.Problem, cause) {
			t.Errorf("%q gives %v, want %q", text, err, cause)
		}
	}
}
