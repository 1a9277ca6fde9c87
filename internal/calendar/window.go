package calendar

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// MaxWindowBytes bounds the text of a window, which is stored with each action.
const MaxWindowBytes = 100

const (
	week = 7 * day
	// firstMonday is 5 January 1970, from which weeks count.
	firstMonday = 4 * day
	// maxWindowSteps is far more than a search needs: each step passes two days, or a change of the clock.
	maxWindowSteps = 64
)

var (
	dayNames    = []string{"MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"}
	hoursSyntax = regexp.MustCompile(`^(\d?\d):([0-5]\d)-(\d?\d):([0-5]\d)$`)
	// People put spaces round a dash or a comma, and word processors make the dash longer.
	windowDash  = regexp.MustCompile(`\s*[-–]\s*`)
	windowComma = regexp.MustCompile(`\s*,\s*`)
	windowSpans = newCache[[]span](1024)
)

// Window is the hours of the week in which actions may start. It is open whenever the zone's clock shows one of them,
// so hours that the clock repeats are open twice, and those that it skips are not open at all.
type Window struct {
	spans []span
	zone  zone
}

// span is a stretch of wall time in seconds. It begins so long after Monday's midnight, and may pass the week's end.
type span struct{ begin, length int64 }

// ParseWindow reads a text such as "MON-FRI 08:00-12:00,13:00-20:00; SAT 22:00-02:00".
// Its error is an [action.InputError].
func ParseWindow(text, zoneName string) (Window, error) {
	if len(text) > MaxWindowBytes {
		return Window{}, refuse("window", "is %d bytes long; the limit is %d", len(text), MaxWindowBytes)
	}
	spans, err := windowSpans.get(text, parseSpans)
	if err != nil {
		return Window{}, err
	}
	zone, err := zones.get(zoneName, loadZone)
	return Window{spans: spans, zone: zone}, err
}

// Opening returns t if the window is open then, and otherwise the time at which it next opens.
func (w Window) Opening(t time.Time) time.Time {
	at := t.Unix()
	for range maxWindowSteps {
		change, offset, _ := w.zone.change(at)
		opening := at + w.wait(at+offset)
		if opening < change {
			at = opening
			break
		}
		at = change
	}
	if at == t.Unix() {
		return t
	}
	return time.Unix(at, 0).UTC()
}

// wait gives the seconds from a wall time to the next that is open, which may be none.
func (w Window) wait(wall int64) int64 {
	shortest := int64(week)
	for _, s := range w.spans {
		sinceBegin := ((wall-firstMonday-s.begin)%week + week) % week
		if sinceBegin < s.length {
			return 0
		}
		shortest = min(shortest, week-sinceBegin)
	}
	return shortest
}

func parseSpans(text string) ([]span, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return nil, refuse("window", "has a control character: %q", text)
	}
	text = windowDash.ReplaceAllString(text, "-")
	text = windowComma.ReplaceAllString(text, ",")
	var spans []span
	for part := range strings.SplitSeq(text, ";") {
		fields := strings.Fields(part)
		if len(fields) == 1 {
			fields = []string{"MON-SUN", fields[0]}
		}
		if len(fields) != 2 {
			return nil, refuse("window", `must be days and hours, such as "MON-FRI 08:00-20:00; SAT 10:00-14:00", not %q`, text)
		}
		days, err := parseDays(fields[0])
		if err != nil {
			return nil, err
		}
		for hours := range strings.SplitSeq(fields[1], ",") {
			daily, err := parseHours(hours)
			if err != nil {
				return nil, err
			}
			for _, weekday := range days {
				spans = append(spans, span{begin: int64(weekday)*day + daily.begin, length: daily.length})
			}
		}
	}
	return spans, nil
}

// parseDays numbers the days from Monday. A range may pass Sunday, as SUN-THU does.
func parseDays(text string) ([]int, error) {
	var days []int
	for item := range strings.SplitSeq(text, ",") {
		firstName, lastName, isRange := strings.Cut(strings.ToUpper(item), "-")
		if !isRange {
			lastName = firstName
		}
		first, last := slices.Index(dayNames, firstName), slices.Index(dayNames, lastName)
		if first < 0 || last < 0 {
			return nil, refuse("window", "has %q, which is no day or range of days, such as SAT or MON-FRI", item)
		}
		for weekday := first; weekday != last; weekday = (weekday + 1) % len(dayNames) {
			days = append(days, weekday)
		}
		days = append(days, last)
	}
	return days, nil
}

// parseHours gives the span that the hours have on a Monday.
func parseHours(text string) (span, error) {
	match := hoursSyntax.FindStringSubmatch(text)
	if match == nil {
		return span{}, refuse("window", "has %q, which is no range of hours, such as 08:00-20:00", text)
	}
	begin, end := secondOfDay(match[1], match[2]), secondOfDay(match[3], match[4])
	switch {
	case begin >= day || end > day:
		return span{}, refuse("window", "has %q, but hours begin from 00:00 to 23:59, and end by 24:00", text)
	case begin == end:
		return span{}, refuse("window", "has %q, which ends as it begins; for a whole day, write 00:00-24:00", text)
	case end < begin:
		end += day
	}
	return span{begin: begin, length: end - begin}, nil
}

// secondOfDay takes only digits, which [hoursSyntax] has matched.
func secondOfDay(hour, minute string) int64 {
	hours, _ := strconv.ParseInt(hour, 10, 64)
	minutes, _ := strconv.ParseInt(minute, 10, 64)
	return (hours*60 + minutes) * 60
}
