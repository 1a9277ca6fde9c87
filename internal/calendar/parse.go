package calendar

import (
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	maxRuleBytes = 256
	// The rarest rule, such as the fifth Monday of February, waits 40 years across 2100.
	searchYears = 41
)

var parser = cron.MustNewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Extended | cron.LenientSteps).
	WithMaxSearchYears(searchYears)

var shorthands = map[string]string{
	"@YEARLY": "0 0 1 1 *", "@ANNUALLY": "0 0 1 1 *", "@MONTHLY": "0 0 1 * *", "@WEEKLY": "0 0 * * 0",
	"@DAILY": "0 0 * * *", "@MIDNIGHT": "0 0 * * *", "@HOURLY": "0 * * * *",
}

const (
	number  = `\d{1,2}`
	month   = `(\d{1,2}|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)`
	weekday = `(\d{1,2}|SUN|MON|TUE|WED|THU|FRI|SAT)`
)

// fields says what an item of each field's list may look like. The library sees nothing else,
// so it never gets a huge number, an empty item, or a form such as "*-5", which it would misread.
var fields = [6]struct {
	name, advice string
	item         *regexp.Regexp
	// cycle is the longest step. The field starts again after it, so a longer one would not be kept.
	cycle int
}{
	{"seconds", "0 to 59, as in 5, 0-30, */15 or *", item(number, ""), 60},
	{"minutes", "0 to 59, as in 5, 0-30, */15 or *", item(number, ""), 60},
	{"hours", "0 to 23, as in 9, 9-17, */2 or *", item(number, ""), 24},
	{"day of the month", "1 to 31, as in 1, 1-7, L, 15W or *", item(number, `|L(W|-\d{1,2})?|\d{1,2}W`), 31},
	{"month", "1 to 12 or JAN to DEC, as in 6, JAN-MAR, */3 or *", item(month, ""), 12},
	{"day of the week", "0 to 7 or SUN to SAT, as in MON-FRI, MON#1, 5L or *", item(weekday, "|"+weekday+`(L|#[L\d])`), 7},
}

var yearField = regexp.MustCompile(`^\d{4}`)

func item(value, extras string) *regexp.Regexp {
	return regexp.MustCompile(`^(([*?]|` + value + `(-` + value + `)?)(/\d{1,2})?` + extras + `)$`)
}

// wallRule is a cron rule on a clock that never changes.
type wallRule struct {
	schedule *cron.SpecSchedule
	// repeats says whether the rule fires again in the second pass of a repeated hour.
	repeats bool
	// everyHour says that it is the same in each hour of the day.
	everyHour bool
	// times is needed only for a count.
	times func() dayTimes
}

func (r *wallRule) on(int64) dayTimes { return r.times() }

func (r *wallRule) atOrAfter(wall, _ int64) (int64, bool) {
	t := r.schedule.Next(time.Unix(wall-1, 0).UTC())
	return t.Unix(), !t.IsZero()
}

func (r *wallRule) atOrBefore(wall, _ int64) (int64, bool) {
	t := r.schedule.Prev(time.Unix(wall+1, 0).UTC())
	return t.Unix(), !t.IsZero()
}

func parseCron(text string) (*wallRule, error) {
	parts, err := splitCron(text)
	if err != nil {
		return nil, err
	}
	for i, part := range parts {
		if parts[i], err = checkField(i, part); err != nil {
			return nil, err
		}
	}
	parsed, err := parser.Parse(strings.Join(parts, " "))
	schedule, ok := parsed.(*cron.SpecSchedule)
	if !ok || err != nil {
		return nil, explain(parts, err)
	}
	if parts[3] != "*" && parts[5] != "*" {
		return nil, refuse("cron", "restricts both the day of the month and the day of the week, which cron programs read in different ways; "+
			"put * in one of them, write MON#1 for the first Monday, or use two series")
	}
	// The library tests every W and # item on every day, so repeats would only slow it down.
	schedule.DomConstraints, schedule.DowConstraints = distinct(schedule.DomConstraints), distinct(schedule.DowConstraints)
	schedule.Location, schedule.DSTSkip = time.UTC, true
	const allHours = 1<<24 - 1
	rule := &wallRule{
		schedule:  schedule,
		repeats:   isSpan(parts[0], schedule.Second) || isSpan(parts[1], schedule.Minute) || isSpan(parts[2], schedule.Hour),
		everyHour: schedule.Hour&allHours == allHours,
		times: sync.OnceValue(func() dayTimes {
			minutes := sums(sums(noOffset, schedule.Hour, 3600), schedule.Minute, 60)
			return dayTimes{minutes, sums(noOffset, schedule.Second, 1)}
		}),
	}
	if _, fires := rule.atOrAfter(0, latest.Unix()); !fires {
		return nil, refuse("cron", "%q never fires, since none of its months has that day; write L for the last day of a month", text)
	}
	return rule, nil
}

// isSpan reports whether a field has "*", a range or a step. A step that leaves one value, as "*/24" does, is a fixed time.
func isSpan(field string, values uint64) bool {
	if strings.Contains(field, "/") {
		return bits.OnesCount64(values) > 1
	}
	return strings.ContainsAny(field, "*-")
}

func distinct[T comparable](all []T) (kept []T) {
	for _, one := range all {
		if !slices.Contains(kept, one) {
			kept = append(kept, one)
		}
	}
	return kept
}

// splitCron gives the six fields of a rule, in upper case.
func splitCron(text string) ([]string, error) {
	if len(text) > maxRuleBytes {
		return nil, refuse("cron", "is %d bytes long, and the limit is %d; use ranges and steps to shorten it", len(text), maxRuleBytes)
	}
	upper := strings.ToUpper(strings.TrimSpace(text))
	if long, ok := shorthands[upper]; ok {
		upper = long
	}
	parts := strings.Fields(upper)
	switch {
	case strings.HasPrefix(upper, "TZ="), strings.HasPrefix(upper, "CRON_TZ="):
		return nil, refuse("cron", "cannot name a zone; give the zone in tz")
	case strings.HasPrefix(upper, "@EVERY"):
		return nil, refuse("cron", "does not take @every; give the interval in every")
	case strings.HasPrefix(upper, "@REBOOT"):
		return nil, refuse("cron", "does not take @reboot; schedule a single action when your program starts")
	case strings.HasPrefix(upper, "@"):
		return nil, refuse("cron", "%q is unknown; use @hourly, @daily, @weekly, @monthly or @yearly, alone", text)
	case len(parts) == 7, len(parts) == 6 && yearField.MatchString(parts[5]):
		return nil, refuse("cron", "has 5 fields, or 6 with seconds first, and no year; use at and until to bound a series")
	case len(parts) == 5:
		return append([]string{"0"}, parts...), nil
	case len(parts) != 6:
		return nil, refuse("cron", `needs 5 fields, as in "30 9 * * MON-FRI", or 6 with seconds first, but has %d`, len(parts))
	}
	return parts, nil
}

// checkField checks the form of field i, and gives it in the library's spelling.
func checkField(i int, text string) (string, error) {
	field, items := fields[i], strings.Split(text, ",")
	for n, item := range items {
		switch {
		case item == "H", strings.HasPrefix(item, "H/"), strings.HasPrefix(item, "H("):
			return "", refuse("cron", "does not take H; give a fixed time, and use jitter to spread the starts")
		case !field.item.MatchString(item):
			return "", refuse("cron", "cannot have %q in its %s; use %s", text, field.name, field.advice)
		case stepOf(item) > field.cycle:
			return "", refuse("cron", "has a step of over %d in its %s, which a rule cannot keep; give the interval in every",
				field.cycle, field.name)
		case i == 5 && strings.HasSuffix(item, "L") && !strings.Contains(item, "#"):
			items[n] = strings.TrimSuffix(item, "L") + "#L"
		}
	}
	return strings.ReplaceAll(strings.Join(items, ","), "?", "*"), nil
}

// stepOf gives 0 for an item with no step.
func stepOf(item string) int {
	_, digits, _ := strings.Cut(item, "/")
	step, _ := strconv.Atoi(digits)
	return step
}

// explain finds the field that the library refused, which its errors do not name.
func explain(parts []string, cause error) error {
	for i, field := range fields {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[i] = parts[i]
		if _, err := parser.Parse(strings.Join(alone, " ")); err != nil {
			return refuse("cron", "has a fault in its %s: %v; use %s", field.name, err, field.advice)
		}
	}
	return refuse("cron", "is not valid: %v", cause)
}
