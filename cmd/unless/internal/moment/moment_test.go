package moment_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/cmd/unless/internal/moment"
)

func reader(t testing.TB, zone string, order moment.Order) moment.Reader {
	t.Helper()
	if zone == "" {
		return moment.Reader{Order: order}
	}
	location, err := moment.ParseZone(zone)
	if err != nil {
		t.Fatal(err)
	}
	return moment.Reader{Zone: location, Order: order}
}

func TestUsualSpellingsGiveOneInstant(t *testing.T) {
	berlin := reader(t, "Europe/Berlin", "")
	want := time.Date(2027, time.March, 25, 13, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-03-25T13:00:00Z", "2027-03-25t13:00:00.000z", "2027-03-25 13:00:00+00", "2027-03-25T18:30+05:30",
		"2027-03-25 09:00:00 -0400", "2027-03-25 09:00:00 -0400 EDT", "2027-03-25 13:00 UTC", "2027-03-25 15:00 GMT+2",
		"2027-03-25 09:00 America/New_York", "2027-03-25T14:00+01:00[Europe/Berlin]", "20270325T130000Z",
		"2027-03-25T09:00-04:00", "2027-03-25 09:00 -04:00", "2027-03-25 09:00:00-04", "2027-03-25 09:00-0400",
		"2027-03-25 14:00", "2027/3/25 14:00:00", "2027.03.25 14:00", "2027年3月25日 14:00", "２０２７-03-25 14:00",
		"25/03/2027 14:00", "3/25/2027 2:00:00 PM", "3/25/2027, 2:00\u202fpm", "25.03.2027 14:00", "25. 3. 2027 14:00",
		"25 Mar 2027 14:00", "25-MAR-2027 14:00", "25th of March 2027 at 2 p.m.", "March 25, 2027 2pm",
		"Thursday, March 25th, 2027 at 2:00 PM", "Thu, 25 Mar 2027 13:00:00 GMT", "  2027-03-25\u00a0 14:00 ",
	} {
		if got, err := berlin.Parse(text); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		text, zone string
		order      moment.Order
		want       string
	}{
		{"03/04/2027", "UTC", moment.DayFirst, "2027-04-03T00:00:00Z"},
		{"03/04/2027", "UTC", moment.MonthFirst, "2027-03-04T00:00:00Z"},
		{"04/04/2027", "+05:30", "", "2027-04-03T18:30:00Z"},
		{"3/4/27 12:00 AM", "UTC", moment.MonthFirst, "2027-03-04T00:00:00Z"},
		{"4-Sept-27 12:30 PM", "UTC", moment.DayFirst, "2027-09-04T12:30:00Z"},
		{"2027-03-25T13:00:00.123456789Z", "", "", "2027-03-25T13:00:00.123456789Z"},
		{"2027-03-28 01:59", "Europe/Berlin", "", "2027-03-28T00:59:00Z"},
		{"2027-03-28 03:00", "Europe/Berlin", "", "2027-03-28T01:00:00Z"},
		{"2027-10-31 02:30+02:00", "Europe/Berlin", "", "2027-10-31T00:30:00Z"},
	} {
		got, err := reader(t, c.zone, c.order).Parse(c.text)
		if err != nil || got.Format(time.RFC3339Nano) != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestUnclearTimesAreRefusedWithTheCause(t *testing.T) {
	for _, c := range []struct {
		text, zone string
		order      moment.Order
		want       string
	}{
		{"2027-03-25 14:00", "", "", "--tz"},
		{"2027-03-25", "", "", "--tz"},
		{"03/04/2027", "UTC", "", "3 April 2027 with --date-order dmy, or 4 March 2027"},
		{"03.04.2027 10:00", "UTC", "", "ambiguous"},
		{"25/03/27", "UTC", "", "two-digit year"},
		{"25/03/2027", "UTC", moment.MonthFirst, "does not exist with --date-order mdy"},
		{"2027-02-29", "UTC", "", "does not exist"},
		{"13/13/2027", "UTC", "", "does not exist"},
		{"2027-03-25 24:00", "UTC", "", "time of day"},
		{"2027-03-25 14:00 pm", "UTC", "", "time of day"},
		{"Friday, 25 March 2027", "UTC", "", "weekday"},
		{"2027-07-01 09:00 EST", "UTC", "", "not a clear time zone"},
		{"2027-03-25 09:00-10:00", "UTC", "", "span of time"},
		{"25.03.2027 9:00-11", "UTC", "", "span of time"},
		{"March 25, 2027 9am-11", "UTC", "", "span of time"},
		{"2027-03-28 02:30", "Europe/Berlin", "", "skip it"},
		{"2027-10-31 02:30", "Europe/Berlin", "", "2027-10-31T02:30:00+02:00 or 2027-10-31T02:30:00+01:00"},
		{"2027-04-04 01:45", "Australia/Lord_Howe", "", "comes twice"},
		{"46471.5", "UTC", "", "serial date"},
		{"next Tuesday", "UTC", "", "write it like"},
		{"25 Ma 2027", "UTC", "", "write it like"},
		{"", "UTC", "", "write it like"},
	} {
		got, err := reader(t, c.zone, c.order).Parse(c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"2027-03-25T13:00:00.5+05:30", "Thu, 25 Mar 2027 1pm", "3/25/27 2:00 PM", "20270325T1300Z"} {
		f.Add(seed)
	}
	berlin := reader(f, "Europe/Berlin", "")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := berlin.Parse(text)
		if err != nil {
			return
		}
		if standard, err := time.Parse(time.RFC3339Nano, text); err == nil && !got.Equal(standard) {
			t.Fatalf("got %s, but RFC 3339 says %s", got, standard)
		}
		if got.Year() >= 0 && got.Year() <= 9999 {
			if again, err := berlin.Parse(got.Format(time.RFC3339Nano)); err != nil || !again.Equal(got) {
				t.Fatalf("%s reads back as %s, %v", got, again, err)
			}
		}
	})
}
