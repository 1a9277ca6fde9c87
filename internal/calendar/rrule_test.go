package calendar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/teambition/rrule-go"

	"github.com/unless/unless/action"
)

func parseRRule(text, tz string) (Calendar, error) {
	text, tz = TidyRRule(text, tz)
	return Parse(Spec{RRule: text, Zone: PlainZone(tz)})
}

// firstTimes gives up to n, and checks that counting and searching backwards agree with them.
func firstTimes(t *testing.T, text, tz string, n int) (times []time.Time) {
	t.Helper()
	c, err := parseRRule(text, tz)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	for next := c.After(time.Time{}); !next.IsZero(); next = c.After(next) {
		times = append(times, next)
		if len(times) == n {
			break
		}
	}
	last := times[len(times)-1]
	if got := c.Nth(len(times), time.Time{}); !got.Equal(last) {
		t.Errorf("%q: occurrence %d is %s, want %s", text, len(times), got, last)
	}
	if got := c.Last(len(times), time.Time{}, last); !got.Equal(times[0]) {
		t.Errorf("%q: going back %d ends at %s, want %s", text, len(times), got, times[0])
	}
	return times
}

// brief writes times as the RFC lists them: a year, a month and a time of day only where they change.
func brief(times []time.Time, in *time.Location) string {
	var words []string
	year, month, clock := 0, time.Month(0), "09:00"
	for _, at := range times {
		at = at.In(in)
		if at.Year() != year {
			words = append(words, at.Format("2006"))
		}
		if at.Year() != year || at.Month() != month {
			words = append(words, at.Format("Jan"))
		}
		word := at.Format("2")
		if at.Format("15:04") != clock {
			word += at.Format("@15:04")
		}
		words = append(words, word)
		year, month, clock = at.Year(), at.Month(), at.Format("15:04")
	}
	return strings.Join(words, " ")
}

func everyDay(from, to int) string {
	var days []string
	for ; from <= to; from++ {
		days = append(days, fmt.Sprint(from))
	}
	return strings.Join(days, " ")
}

// These are the examples of section 3.8.5.3. Dates that end in "..." are the first of more.
func TestTheExamplesOfRFC5545(t *testing.T) {
	t.Parallel()
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	january := "Jan " + everyDay(1, 31)
	januaries := "1998 " + january + " 1999 " + january + " 2000 " + january
	const tuesdaysAndThursdays = "1997 Sep 2 4 9 11 16 18 23 25 30 Oct 2"
	thirds := "1997 Sep 2 2@09:20 2@09:40"
	for hour := 10; hour <= 16; hour++ {
		thirds += fmt.Sprintf(" 2@%d:00 2@%[1]d:20 2@%[1]d:40", hour)
	}
	thirds += " 3@09:00 3@09:20 ..."
	for _, c := range []struct{ start, rule, dates string }{
		{"19970902", "FREQ=DAILY;COUNT=10", "1997 Sep " + everyDay(2, 11)},
		{"19970902", "FREQ=DAILY;UNTIL=19971224T000000Z", fmt.Sprintf("1997 Sep %s Oct %s Nov %s Dec %s",
			everyDay(2, 30), everyDay(1, 31), everyDay(1, 30), everyDay(1, 23))},
		{"19970902", "FREQ=DAILY;INTERVAL=2", "1997 Sep 2 4 6 8 10 12 14 16 18 20 22 24 26 28 30 Oct 2 4 ..."},
		{"19970902", "FREQ=DAILY;INTERVAL=10;COUNT=5", "1997 Sep 2 12 22 Oct 2 12"},
		{"19980101", "FREQ=YEARLY;UNTIL=20000131T140000Z;BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA", januaries},
		{"19980101", "FREQ=DAILY;UNTIL=20000131T140000Z;BYMONTH=1", januaries},
		{"19970902", "FREQ=WEEKLY;COUNT=10", "1997 Sep 2 9 16 23 30 Oct 7 14 21 28 Nov 4"},
		{"19970902", "FREQ=WEEKLY;UNTIL=19971224T000000Z",
			"1997 Sep 2 9 16 23 30 Oct 7 14 21 28 Nov 4 11 18 25 Dec 2 9 16 23"},
		{"19970902", "FREQ=WEEKLY;INTERVAL=2;WKST=SU",
			"1997 Sep 2 16 30 Oct 14 28 Nov 11 25 Dec 9 23 1998 Jan 6 20 Feb 3 17 ..."},
		{"19970902", "FREQ=WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH", tuesdaysAndThursdays},
		{"19970902", "FREQ=WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH", tuesdaysAndThursdays},
		{"19970901", "FREQ=WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;BYDAY=MO,WE,FR",
			"1997 Sep 1 3 5 15 17 19 29 Oct 1 3 13 15 17 27 29 31 Nov 10 12 14 24 26 28 Dec 8 10 12 22"},
		{"19970902", "FREQ=WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH", "1997 Sep 2 4 16 18 30 Oct 2 14 16"},
		{"19970905", "FREQ=MONTHLY;COUNT=10;BYDAY=1FR",
			"1997 Sep 5 Oct 3 Nov 7 Dec 5 1998 Jan 2 Feb 6 Mar 6 Apr 3 May 1 Jun 5"},
		{"19970905", "FREQ=MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR", "1997 Sep 5 Oct 3 Nov 7 Dec 5"},
		{"19970907", "FREQ=MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU",
			"1997 Sep 7 28 Nov 2 30 1998 Jan 4 25 Mar 1 29 May 3 31"},
		{"19970922", "FREQ=MONTHLY;COUNT=6;BYDAY=-2MO", "1997 Sep 22 Oct 20 Nov 17 Dec 22 1998 Jan 19 Feb 16"},
		{"19970928", "FREQ=MONTHLY;BYMONTHDAY=-3", "1997 Sep 28 Oct 29 Nov 28 Dec 29 1998 Jan 29 Feb 26 ..."},
		{"19970902", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=2,15", "1997 Sep 2 15 Oct 2 15 Nov 2 15 Dec 2 15 1998 Jan 2 15"},
		{"19970930", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=1,-1", "1997 Sep 30 Oct 1 31 Nov 1 30 Dec 1 31 1998 Jan 1 31 Feb 1"},
		{"19970910", "FREQ=MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15",
			"1997 Sep 10 11 12 13 14 15 1999 Mar 10 11 12 13"},
		{"19970902", "FREQ=MONTHLY;INTERVAL=2;BYDAY=TU",
			"1997 Sep 2 9 16 23 30 Nov 4 11 18 25 1998 Jan 6 13 20 27 Mar 3 10 17 24 31 ..."},
		{"19970610", "FREQ=YEARLY;COUNT=10;BYMONTH=6,7",
			"1997 Jun 10 Jul 10 1998 Jun 10 Jul 10 1999 Jun 10 Jul 10 2000 Jun 10 Jul 10 2001 Jun 10 Jul 10"},
		{"19970310", "FREQ=YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3",
			"1997 Mar 10 1999 Jan 10 Feb 10 Mar 10 2001 Jan 10 Feb 10 Mar 10 2003 Jan 10 Feb 10 Mar 10"},
		{"19970101", "FREQ=YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200",
			"1997 Jan 1 Apr 10 Jul 19 2000 Jan 1 Apr 9 Jul 18 2003 Jan 1 Apr 10 Jul 19 2006 Jan 1"},
		{"19970519", "FREQ=YEARLY;BYDAY=20MO", "1997 May 19 1998 May 18 1999 May 17 ..."},
		{"19970512", "FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "1997 May 12 1998 May 11 1999 May 17 ..."},
		{"19970313", "FREQ=YEARLY;BYMONTH=3;BYDAY=TH", "1997 Mar 13 20 27 1998 Mar 5 12 19 26 1999 Mar 4 11 18 25 ..."},
		{"19970605", "FREQ=YEARLY;BYDAY=TH;BYMONTH=6,7,8",
			"1997 Jun 5 12 19 26 Jul 3 10 17 24 31 Aug 7 14 21 28 1998 Jun 4 11 18 25 Jul 2 9 16 23 30 Aug 6 13 20 27 ..."},
		{"19970902", "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13\nEXDATE;TZID=America/New_York:19970902T090000",
			"1998 Feb 13 Mar 13 Nov 13 1999 Aug 13 2000 Oct 13 ..."},
		{"19970913", "FREQ=MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13",
			"1997 Sep 13 Oct 11 Nov 8 Dec 13 1998 Jan 10 Feb 7 Mar 7 Apr 11 May 9 Jun 13 ..."},
		{"19961105", "FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
			"1996 Nov 5 2000 Nov 7 2004 Nov 2 ..."},
		{"19970904", "FREQ=MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "1997 Sep 4 Oct 7 Nov 6"},
		{"19970929", "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
			"1997 Sep 29 Oct 30 Nov 27 Dec 30 1998 Jan 29 Feb 26 Mar 30 ..."},
		// The RFC means 17:00 in New York and prints T170000Z, which is 13:00 there.
		{"19970902", "FREQ=HOURLY;INTERVAL=3;UNTIL=19970902T210000Z", "1997 Sep 2 2@12:00 2@15:00"},
		{"19970902", "FREQ=MINUTELY;INTERVAL=15;COUNT=6", "1997 Sep 2 2@09:15 2@09:30 2@09:45 2@10:00 2@10:15"},
		{"19970902", "FREQ=MINUTELY;INTERVAL=90;COUNT=4", "1997 Sep 2 2@10:30 2@12:00 2@13:30"},
		{"19970902", "FREQ=DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40", thirds},
		{"19970902", "FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16", thirds},
		{"19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "1997 Aug 5 10 19 24"},
		{"19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "1997 Aug 5 17 19 31"},
		{"20070115", "FREQ=MONTHLY;BYMONTHDAY=15,30;COUNT=5", "2007 Jan 15 30 Feb 15 Mar 15 30"},
	} {
		text := "DTSTART;TZID=America/New_York:" + c.start + "T090000\nRRULE:" + c.rule
		got := brief(firstTimes(t, text, "", 120), newYork)
		first, goesOn := strings.CutSuffix(c.dates, "...")
		matches := got == c.dates || goesOn && strings.HasPrefix(got, first)
		if !matches {
			t.Errorf("%s:\n got %s\nwant %s", c.rule, got, c.dates)
		}
	}
}

func TestTheTimesOfAnRRule(t *testing.T) {
	t.Parallel()
	const berlin, daily = "DTSTART;TZID=Europe/Berlin:", "DTSTART:20270104T090000Z FREQ=DAILY"
	for name, c := range map[string]struct{ text, tz, inUTC string }{
		"a start that does not fit": {"DTSTART:20270101T090000Z FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;COUNT=3", "",
			"2027 Jan 29 Feb 26 Mar 31"},
		"COUNT has what EXDATE takes": {daily + ";COUNT=3 EXDATE:20270105T090000Z", "", "2027 Jan 4 6"},
		"a whole day":                 {daily + ";BYHOUR=9,10;COUNT=4 EXDATE;VALUE=DATE:20270104", "", "2027 Jan 5 5@10:00"},
		"an EXDATE in another zone":   {daily + ";COUNT=2 EXDATE;TZID=Asia/Tokyo:20270104T180000", "", "2027 Jan 5"},
		"RDATE": {daily + ";COUNT=2 RDATE:20270105T090000Z,20270110,20270111 RDATE;VALUE=PERIOD:20270112T100000Z/PT1H " +
			"EXDATE:20270111T090000Z", "", "2027 Jan 4 5 10 12@10:00"},
		"only RDATE":          {"DTSTART:20270104T090000Z RDATE:20270301T090000Z", "", "2027 Jan 4 Mar 1"},
		"UNTIL as a date":     {daily + ";UNTIL=20270105", "", "2027 Jan 4 5"},
		"no zone of its own":  {"DTSTART:20270104T100000 FREQ=DAILY;UNTIL=20270105T100000", "Europe/Berlin", "2027 Jan 4 5"},
		"all day":             {"DTSTART;VALUE=DATE:20270104 FREQ=WEEKLY;COUNT=2", "+01:00", "2027 Jan 3@23:00 10"},
		"a gap":               {berlin + "20270327T023000 FREQ=DAILY;COUNT=3", "", "2027 Mar 27@01:30 28@01:00 29@00:30"},
		"COUNT across a gap":  {berlin + "20270328T010000 FREQ=HOURLY;COUNT=3", "", "2027 Mar 28@00:00 28@01:00 28@02:00"},
		"a repeated hour":     {berlin + "20271031T020000 FREQ=HOURLY;COUNT=2", "", "2027 Oct 31@00:00 31@02:00"},
		"both sorts of BYDAY": {"DTSTART:20270101T090000Z FREQ=MONTHLY;BYDAY=MO,1TU;COUNT=4", "", "2027 Jan 4 5 11 18"},
		"week 53":             {"DTSTART:20200601T090000Z FREQ=YEARLY;BYWEEKNO=53;BYDAY=SA;COUNT=2", "", "2021 Jan 2 2027 Jan 2"},
		"a week in two years": {"DTSTART:20261230T090000Z FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2,-1;COUNT=3", "",
			"2026 Dec 30 2027 Jan 1 6"},
		"before 1970": {"DTSTART:19600229T090000Z FREQ=YEARLY;COUNT=5", "", "1972 Feb 29 1976 Feb 29"},
	} {
		text := strings.ReplaceAll(c.text, " ", "\n")
		if got := brief(firstTimes(t, text, c.tz, 20), time.UTC); got != c.inUTC {
			t.Errorf("%s: got %s, want %s", name, got, c.inUTC)
		}
	}
}

// The library, left to step from the start, is the model. These rules avoid its faults, and all of them fire.
func TestAnRRuleHasTheTimesThatSteppingFromItsStartGives(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 545))
	oneOf := func(parts ...string) string { return parts[random.IntN(len(parts))] }
	for range 100 {
		days := oneOf("", ";BYDAY=MO,FR,SU", ";BYMONTH=1,12")
		rule := oneOf(
			"FREQ=YEARLY"+oneOf(days, ";BYDAY=-1SU,20MO", ";BYYEARDAY=-1,60", ";BYWEEKNO=1,30;BYDAY=MO,SU"),
			"FREQ=MONTHLY"+oneOf(days, ";BYDAY=-1SU,5MO", ";BYMONTHDAY=-1,30"),
			"FREQ=WEEKLY"+days,
			oneOf("FREQ=DAILY", "FREQ=HOURLY", "FREQ=MINUTELY", "FREQ=SECONDLY")+days,
		)
		rule += oneOf("", ";INTERVAL=11", ";INTERVAL=13") + oneOf("", ";BYHOUR=0,9,23") + oneOf("", ";BYMINUTE=5,59")
		rule += oneOf("", ";BYSECOND=0,30") + oneOf("", ";WKST=SU")
		if !strings.Contains(rule, "WEEKLY") {
			rule += oneOf("", ";BYSETPOS=1,-2", ";BYSETPOS=-1,3")
		}
		start := time.Date(1995+random.IntN(10), 1, 1+random.IntN(28), 0, 0, random.IntN(day), 0, time.UTC)
		text := start.Format("DTSTART:20060102T150405Z\nRRULE:") + rule + ";COUNT=12"
		model, err := rrule.StrToRRule(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := firstTimes(t, text, "", 20), model.All(); !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Errorf("%q:\n got %v\nwant %v", text, got, want)
		}
	}
}

const calendarFile = `BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VTIMEZONE
TZID:Europe/Berlin
BEGIN:STANDARD
DTSTART:16011028T030000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
UID:payroll
DTSTART;TZID="Europe/Berlin":20270129T170000
DESCRIPTION:Leave out the dates in
  EXDATE:20270226T170000
RRULE:FREQ=MONTHLY;BYDAY=MO,TU,W
 E,TH,FR;BYSETPOS=-1
BEGIN:VALARM
TRIGGER:-PT15M
END:VALARM
END:VEVENT
END:VCALENDAR
`

func TestEachWayOfSavingAnEventKeepsTheSameLines(t *testing.T) {
	t.Parallel()
	const want = "DTSTART;TZID=Europe/Berlin:20270129T170000\nRRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1"
	for _, text := range []string{
		want,
		calendarFile,
		"\uFEFF" + strings.ReplaceAll(calendarFile, "\n", "\r\n"),
		strings.ReplaceAll(calendarFile, "\n", "\r"),
		strings.ReplaceAll(calendarFile, "payroll", "L\xf6hne"),
		"\n\t\t" + strings.ReplaceAll(want, "\n", "\n\t\t") + ";\n\t",
		strings.ReplaceAll(want, "\n", " "),
		strings.ReplaceAll(want, "\n", `\n`),
		strings.ReplaceAll(want, "RRULE:FREQ=MONTHLY", "freq=monthly") + "\nSUMMARY:Pay",
	} {
		if got, zone := TidyRRule(text, ""); got != want || zone != "Europe/Berlin" {
			t.Errorf("%q gives %q in %q", text, got, zone)
		}
	}
	outlook := strings.ReplaceAll(calendarFile, "Europe/Berlin", "(UTC+01:00) Amsterdam, Berlin")
	if got := firstTimes(t, outlook, "Europe/Berlin", 3); brief(got, time.UTC) != "2027 Jan 29@16:00 Feb 26 Mar 31@15:00" {
		t.Errorf("with a zone that only tz names: %v", got)
	}
}

const start = "DTSTART:20270104T090000Z\n"

// neverFiring has rules on which a search from the start would go on for thousands of years, or for ever.
var neverFiring = []string{
	"FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30",
	"FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30",
	"FREQ=SECONDLY;BYSETPOS=2",
	"FREQ=HOURLY;INTERVAL=2;BYHOUR=10",
	"FREQ=DAILY;INTERVAL=7;BYDAY=TU",
	"FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR,SA,SU;BYSETPOS=32",
	"FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU;BYSETPOS=8;COUNT=1000000",
	"FREQ=DAILY;UNTIL=20270103",
}

func TestABadRRuleIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	causes := map[string]string{
		"FREQ=DAILY":                                                          "needs a line that says when it begins",
		" ":                                                                   "needs a line that says when it begins",
		start:                                                                 "does not repeat",
		start + "FREQ=DAILY\nFREQ=WEEKLY":                                     "only one",
		start + "FREQ=DAILY\nEXRULE:FREQ=WEEKLY":                              "EXRULE",
		start + "FREQ=DAILY\nEXDATES:20270105":                                `"EXDATES:20270105"`,
		start + "FREQ=DAILY\nEXDATE:2027-01-05":                               `"2027-01-05" in its EXDATE`,
		start + "FREQ=DAILY\nEXDATE;20270105":                                 "no colon",
		start + "RRULE:COUNT=3":                                               "needs a FREQ",
		start + "FREQ=OFTEN":                                                  `"OFTEN" in its FREQ`,
		start + "FREQ=DAILY;COUNT=0":                                          `"0" in its COUNT`,
		start + "FREQ=DAILY;INTERVAL=1000001":                                 "in its INTERVAL",
		start + "FREQ=DAILY;BYHOUR=24":                                        "0 to 23",
		start + "FREQ=DAILY;UNTIL=":                                           "in its UNTIL",
		start + "FREQ=DAILY;UNTIL=20270230":                                   "in its UNTIL",
		start + "FREQ=DAILY;BYHOUR=1;BYHOUR=2":                                "twice",
		start + "FREQ=DAILY;COUNT=2;UNTIL=20280101":                           "both COUNT and UNTIL",
		start + "FREQ=YEARLY;BYEASTER=400":                                    "not in RFC 5545",
		start + "FREQ=MONTHLY;BYDAY=53MO":                                     "at most 5",
		start + "FREQ=WEEKLY;BYDAY=1MO":                                       "number in BYDAY",
		start + "FREQ=YEARLY;BYWEEKNO=3":                                      "add BYDAY",
		"DTSTART;TZ=Asia/Tokyo:20270104\nFREQ=DAILY":                          `"TZ=Asia/Tokyo"`,
		"DTSTART;TZID=Asia/Tokyo:20270104T090000Z\nFREQ=DAILY":                "both a TZID and a Z",
		strings.ReplaceAll(calendarFile, "Europe/Berlin", "W. Europe"):        "IANA name",
		strings.ReplaceAll(calendarFile, "UID:payroll", "STATUS:CANCELLED"):   "cancelled",
		calendarFile + calendarFile:                                           "several events",
		calendarFile[:strings.Index(calendarFile, "BEGIN:VALARM")]:            "cut short",
		"\xff\xfeD\x00T\x00":                                                  "UTF-16",
		start + "FREQ=DAILY\n" + strings.Repeat("EXDATE:20270105\n", 600):     "the limit is 8192",
		start + "FREQ=DAILY\nSUMMARY:" + strings.Repeat("x", MaxFileBytes):    "256 KiB",
		start + "FREQ=YEARLY;BYSETPOS=1" + strings.Repeat(",1", maxListItems): "over 64",
	}
	for _, rule := range neverFiring {
		causes[start+rule] = "never fires"
	}
	for text, cause := range causes {
		_, err := parseRRule(text, "")
		refused, ok := errors.AsType[*action.InputError](err)
		if !ok || refused.Field != "rrule" || !strings.Contains(refused.Problem, cause) {
			t.Errorf("%.80q: got %v, want %s", text, err, cause)
		}
	}
	if _, err := parseRRule(calendarFile, "UTC"); err == nil || !strings.Contains(err.Error(), "leave tz out") {
		t.Errorf("with another zone: %v", err)
	}
}

func TestNthIsTheOccurrenceThatSteppingReaches(t *testing.T) {
	t.Parallel()
	const berlin = "Europe/Berlin"
	from := utc("2027-03-27T10:17")
	for _, spec := range []Spec{
		{Cron: "*/20 1-3 * * SUN", Zone: berlin},
		{Cron: "15,45 30 2 * * *", Zone: berlin},
		{Cron: "0 12 L * *"},
		{RRule: "DTSTART:20200101T000000\nRRULE:FREQ=MINUTELY;INTERVAL=25;BYDAY=SU;BYHOUR=1,2,3", Zone: berlin},
		{Every: 48 * time.Hour, Zone: berlin, Anchor: utc("2027-01-01T01:30")},
		{Months: 1, Anchor: utc("2027-01-31T09:00")},
	} {
		c, want := mustParse(t, spec), from
		for n := 1; n <= 500; n++ {
			want = c.After(want)
			if n%7 != 1 {
				continue
			}
			if got := c.Nth(n, from); !got.Equal(want) {
				t.Fatalf("%+v: occurrence %d is %s, want %s", spec, n, got, want)
			}
		}
	}
	for _, spec := range []Spec{{Cron: "@yearly"}, {Every: maxEvery, Anchor: from}, {Months: maxMonths, Anchor: from}} {
		if got := mustParse(t, spec).Nth(MaxCount, from); !got.IsZero() {
			t.Errorf("%+v has a millionth occurrence at %s", spec, got)
		}
	}
}

// BenchmarkRRuleOccurrence reports what the 100,000th occurrence costs, as a multiple of the first.
func BenchmarkRRuleOccurrence(b *testing.B) {
	for _, rule := range []string{"FREQ=MINUTELY;INTERVAL=7", "FREQ=HOURLY", "FREQ=DAILY;BYHOUR=9,13,17;COUNT=200000"} {
		b.Run(rule, func(b *testing.B) {
			// Go finds an offset faster in the years that a zone lists than in later ones, so both lie in the later.
			text := "DTSTART:20400102T090000\nRRULE:" + rule
			c := mustParse(b, Spec{RRule: text, Zone: "Europe/Berlin"})
			cost := func(due time.Time) time.Duration {
				began := time.Now()
				for range 100 {
					c.After(due.Add(-time.Second))
				}
				return time.Since(began)
			}
			first, late := c.Nth(1, time.Time{}), c.Nth(100_000, time.Time{})
			var ofFirst, ofLate time.Duration
			for b.Loop() {
				ofFirst += cost(first)
				ofLate += cost(late)
			}
			b.ReportMetric(float64(ofLate)/float64(ofFirst), "late/first")
		})
	}
}

// BenchmarkRRuleAtWorst takes or refuses the rules that need the longest searches, with nothing cached.
func BenchmarkRRuleAtWorst(b *testing.B) {
	berlin, err := loadZone("Europe/Berlin")
	if err != nil {
		b.Fatal(err)
	}
	for _, rule := range slices.Concat(neverFiring, []string{"FREQ=DAILY;COUNT=1000000", "FREQ=SECONDLY;COUNT=1000000"}) {
		b.Run(rule, func(b *testing.B) {
			for b.Loop() {
				_, _ = parseEvent("DTSTART:20270104T090000\nRRULE:"+rule, berlin)
			}
		})
	}
}
