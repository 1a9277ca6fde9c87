package calendar

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

func utc(text string) time.Time {
	t, err := time.Parse("2006-01-02T15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

func mustParse(t testing.TB, spec Spec) Calendar {
	t.Helper()
	c, err := Parse(spec)
	if err != nil {
		t.Fatalf("%+v: %v", spec, err)
	}
	return c
}

func TestOccurrences(t *testing.T) {
	const berlin = "Europe/Berlin"
	for name, test := range map[string]struct {
		spec  Spec
		times string // The first is where the search starts, and the rest are the occurrences, all in UTC.
	}{
		"case and space":  {Spec{Cron: " 0\t9 ? jan  fril\n"}, "2027-01-01T00:00 2027-01-29T09:00 2028-01-28T09:00"},
		"Sunday as 7":     {Spec{Cron: "0 0 * * 7"}, "2027-01-01T00:00 2027-01-03T00:00 2027-01-10T00:00"},
		"wrapped range":   {Spec{Cron: "0 0 * * FRI-MON/2"}, "2026-12-31T00:00 2027-01-01T00:00 2027-01-03T00:00 2027-01-08T00:00"},
		"nearest weekday": {Spec{Cron: "0 0 1W * *"}, "2027-04-02T00:00 2027-05-03T00:00 2027-06-01T00:00"},
		"rarest":          {Spec{Cron: "0 0 * 2 SUN#5"}, "2080-01-01T00:00 2088-02-29T00:00 2128-02-29T00:00"},
		"gap":             {Spec{Cron: "0,30 2,3 * * *", Zone: berlin}, "2027-03-28T00:00 2027-03-28T01:00 2027-03-28T01:30 2027-03-29T00:00"},
		"repeated list":   {Spec{Cron: "0,30 2 * * *", Zone: berlin}, "2027-10-30T23:00 2027-10-31T00:00 2027-10-31T00:30 2027-11-01T01:00"},
		"repeated hourly": {Spec{Cron: "@Hourly", Zone: berlin}, "2027-10-30T23:00 2027-10-31T00:00 2027-10-31T01:00 2027-10-31T02:00"},
		"skipped day":     {Spec{Cron: "0 12 * * *", Zone: "Pacific/Apia"}, "2011-12-29T00:00 2011-12-29T22:00 2011-12-30T10:00 2011-12-30T22:00"},
		"leap year's end": {Spec{Cron: "@daily", Zone: berlin}, "2040-12-30T00:00 2040-12-30T23:00 2040-12-31T23:00 2041-01-01T23:00"},
		"short months":    {Spec{Months: 1, Anchor: utc("2027-01-31T09:00")}, "2020-01-01T00:00 2027-01-31T09:00 2027-02-28T09:00 2027-03-31T09:00"},
		"month in a gap":  {Spec{Months: 1, Zone: berlin, Anchor: utc("2027-02-28T01:30")}, "2027-03-01T00:00 2027-03-28T01:00 2027-04-28T00:30"},
		"month repeated":  {Spec{Months: 2, Zone: berlin, Anchor: utc("2027-08-31T00:30")}, "2027-09-01T00:00 2027-10-31T00:30 2027-12-31T01:30"},
		"anchor repeated": {Spec{Months: 1, Zone: berlin, Anchor: utc("2027-10-31T01:30")}, "2027-10-01T00:00 2027-10-31T01:30 2027-11-30T01:30"},
		"hours":           {Spec{Every: 12 * time.Hour, Zone: berlin, Anchor: utc("2027-03-27T21:00")}, "2020-01-01T00:00 2027-03-27T21:00 2027-03-28T09:00"},
		"days":            {Spec{Every: 24 * time.Hour, Zone: berlin, Anchor: utc("2027-03-27T09:00")}, "2020-01-01T00:00 2027-03-27T09:00 2027-03-28T08:00"},
		"day in a gap":    {Spec{Every: 24 * time.Hour, Zone: berlin, Anchor: utc("2027-03-27T01:30")}, "2027-03-28T00:00 2027-03-28T01:00 2027-03-29T00:30"},
		"day repeated":    {Spec{Every: 24 * time.Hour, Zone: berlin, Anchor: utc("2027-10-30T00:30")}, "2027-10-31T00:00 2027-10-31T00:30 2027-11-01T01:30"},
		"weeks":           {Spec{Every: 14 * 24 * time.Hour, Zone: "America/Chicago", Anchor: utc("2047-10-21T14:00")}, "2047-10-01T00:00 2047-10-21T14:00 2047-11-04T15:00"},
		"offset":          {Spec{Months: 1, Zone: "+01:00", Anchor: utc("2047-02-28T23:00")}, "2047-03-01T00:00 2047-03-31T23:00 2047-04-30T23:00"},
		"rule at offset":  {Spec{Cron: "0 9 * * *", Zone: "-03:30"}, "2027-01-01T00:00 2027-01-01T12:30 2027-01-02T12:30"},
		"step of an hour": {Spec{Cron: "*/60 * * * *"}, "2027-01-01T00:00 2027-01-01T01:00 2027-01-01T02:00"},
		"step of a day":   {Spec{Cron: "0 */24 * * *", Zone: "America/Havana"}, "2027-11-07T00:00 2027-11-07T04:00 2027-11-08T05:00"},
		"step of a year":  {Spec{Cron: "0 0 1 */12 *"}, "2027-01-01T00:00 2028-01-01T00:00 2029-01-01T00:00"},
		"step to the end": {Spec{Cron: "45/15 * * * *"}, "2027-01-01T00:00 2027-01-01T00:45 2027-01-01T01:45"},
		"stored with ?":   {Spec{Cron: "0 15 10 ? * 6L"}, "2027-01-01T00:00 2027-01-30T10:15 2027-02-27T10:15"},
		"ancient anchor":  {Spec{Every: 7 * 24 * time.Hour}, "2027-01-01T00:00 2027-01-04T00:00 2027-01-11T00:00"},
	} {
		t.Run(name, func(t *testing.T) {
			var times []time.Time
			for text := range strings.FieldsSeq(test.times) {
				times = append(times, utc(text))
			}
			agree(t, test.spec, times[0].Add(1), times[len(times)-1], times[1:])
		})
	}
}

// agree checks all three methods against the full list of occurrences in [from, to].
func agree(t *testing.T, spec Spec, from, to time.Time, want []time.Time) {
	t.Helper()
	c, previous := mustParse(t, spec), from.Add(-1)
	for _, w := range want {
		for _, start := range []time.Time{previous, previous.Add(w.Sub(previous) / 2), w.Add(-1)} {
			if got := c.After(start); !got.Equal(w) || got.Location() != time.UTC {
				t.Fatalf("%+v: After(%v) = %v, want %v", spec, start, got, w)
			}
		}
		if got := c.Last(1, previous.Add(1), w.Add(-1)); !got.IsZero() {
			t.Fatalf("%+v: Last finds %v between %v and %v", spec, got, previous, w)
		}
		previous = w
	}
	for _, n := range []int{1, 2, 7, 1000} {
		var last time.Time
		if len(want) > 0 {
			last = want[max(len(want)-n, 0)]
		}
		if got := c.Last(n, from, to); !got.Equal(last) {
			t.Fatalf("%+v: Last(%d, %v, %v) = %v, want %v", spec, n, from, to, got, last)
		}
		if got := c.Count(from, to, n); got != min(n, len(want)) {
			t.Fatalf("%+v: Count(%v, %v, %d) = %d of %d", spec, from, to, n, got, len(want))
		}
	}
}

func TestOccurrencesEndBefore2262(t *testing.T) {
	for _, spec := range []Spec{{Cron: "* * * * * *"}, {Every: time.Second}, {Every: maxEvery}, {Every: 24 * time.Hour, Zone: "Asia/Tokyo"}, {Months: 1}, {Months: maxMonths}} {
		c := mustParse(t, spec)
		last := c.Last(1, time.Time{}, utc("9999-01-01T00:00"))
		if last.Year() < 2162 || last.Year() > 2261 || !c.After(last).IsZero() || !c.After(last.Add(-1)).Equal(last) {
			t.Errorf("%+v ends at %v, and then has %v", spec, last, c.After(last))
		}
	}
}

func TestRefusals(t *testing.T) {
	refused := func(spec Spec, field, advice string) {
		var input *action.InputError
		if _, err := Parse(spec); !errors.As(err, &input) || input.Field != field || !strings.Contains(input.Problem, advice) {
			t.Errorf("%+v: got %v, want an error of %s with %q", spec, err, field, advice)
		}
	}
	for rule, advice := range map[string]string{
		" ": "5 fields", "* * * *": "5 fields", "0 0 1 * MON": "both", "0 0 */2 * 5L": "both", "0 0 30 2 *": "never", "0 0 31W 4 *": "never",
		"TZ=UTC * * * * *": "in tz", "@every 1h": "in every", "@reboot": "single action", "@often": "@daily", "H * * * *": "jitter",
		"0 0 1 1 * 2030": "until", "0 0 0 1 1 * *": "until", "60 * * * *": "minutes", "*/0 * * * *": "minutes", "*/90 * * * *": "in every",
		"0 */25 * * *": "in every", "0 0 1 */13 *": "in every",
		", * * * *": "minutes", "*-5 * * * *": "minutes", "0 0 * * L": "5L", "0 0 * * 8": "week", "0 0 * * MON#6": "week", "0 0 0 * *": "1 to 31",
		strings.Repeat("1,", 128) + "1 * * * *": "256",
	} {
		refused(Spec{Cron: rule}, "cron", advice)
	}
	for _, spec := range []Spec{{}, {Every: time.Second - 1}, {Every: maxEvery + 1}, {Months: -1}, {Months: 1201}} {
		refused(spec, "every", "must be from")
	}
	for name, advice := range map[string]string{"Local": "differs", "localtime": "IANA", "Mars/Olympus": "IANA", "+24:00": "offset", "+1": "offset"} {
		refused(Spec{Cron: "@daily", Zone: name}, "tz", advice)
	}
}

func BenchmarkWorstRules(b *testing.B) {
	from, to := utc("2026-01-01T00:00"), utc("2126-01-01T00:00")
	measure := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f()
			}
		})
	}
	measure("refuse", func() { _, _ = Parse(Spec{Cron: "0 0 31W 2,4,6,9,11 *"}) })
	for name, rule := range map[string]string{
		"second": "* * * * * *", "leap": "59 59 23 29 2 *", "rarest": "59 59 23 * 2 SUN#5", "fifth": "59 59 23 * * SUN#5",
		"long": "0 0 0 " + strings.Repeat("31W,", 60) + "31W * *",
	} {
		spec := Spec{Cron: rule, Zone: "Australia/Lord_Howe"}
		c := mustParse(b, spec)
		measure(name+"/Parse", func() { _, _ = Parse(spec) })
		measure(name+"/After", func() { c.After(utc("2088-03-01T00:00")) })
		measure(name+"/Last", func() { c.Last(1000, from, to) })
		measure(name+"/Count", func() { c.Count(from, to, 1000) })
	}
}
