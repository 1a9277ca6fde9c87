package calendar

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/teambition/rrule-go"
)

const (
	// MaxCount bounds the count of a series, and the COUNT and INTERVAL of an RRULE.
	MaxCount = 1_000_000
	// maxListItems bounds the work for each day, and lets a list have every minute of an hour.
	maxListItems = 64
)

// partAdvice says what each part of an RRULE takes.
var partAdvice = map[string]string{
	"FREQ":       "YEARLY, MONTHLY, WEEKLY, DAILY, HOURLY, MINUTELY or SECONDLY",
	"INTERVAL":   "1 to 1000000",
	"COUNT":      "1 to 1000000",
	"UNTIL":      "a time such as 20270131T090000Z",
	"WKST":       "MO, TU, WE, TH, FR, SA or SU",
	"BYDAY":      "MO, TU, WE, TH, FR, SA or SU, perhaps with a number, as in 1MO or -1FR",
	"BYMONTHDAY": "1 to 31, or -1 to -31 from the end",
	"BYYEARDAY":  "1 to 366, or -1 to -366 from the end",
	"BYWEEKNO":   "1 to 53, or -1 to -53 from the end",
	"BYSETPOS":   "1 to 366, or -1 to -366 from the end",
	"BYMONTH":    "1 to 12",
	"BYHOUR":     "0 to 23",
	"BYMINUTE":   "0 to 59",
	"BYSECOND":   "0 to 59",
}

// ruleParts is an RRULE. Its UNTIL stays text, since the library does not tell a date from a time.
type ruleParts struct {
	rrule.ROption
	until string
}

func readRuleParts(text string) (parts ruleParts, err error) {
	var names, forLibrary []string
	for part := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(part, "=")
		switch advice, known := partAdvice[name]; {
		case !known:
			return parts, refuse("rrule", "has %.40q in its RRULE, which is not in RFC 5545", part)
		case slices.Contains(names, name):
			return parts, refuse("rrule", "has %s twice; give a list with commas", name)
		case strings.Count(value, ",") >= maxListItems:
			return parts, refuse("rrule", "has over %d values in its %s", maxListItems, name)
		case name == "UNTIL" && value != "":
			parts.until = value
		case !isValidPart(name, value):
			return parts, refuse("rrule", "cannot have %.40q in its %s; use %s", value, name, advice)
		default:
			forLibrary = append(forLibrary, part)
		}
		names = append(names, name)
	}
	options, err := rrule.StrToROption(strings.Join(forLibrary, ";"))
	if err != nil {
		return parts, refuse("rrule", "needs a FREQ in its RRULE: %s", partAdvice["FREQ"])
	}
	parts.ROption = *options
	parts.Interval = cmp.Or(parts.Interval, 1)
	return parts, parts.checkCombination()
}

// isValidPart tries a part alone, since the library's errors do not name it.
func isValidPart(name, value string) bool {
	options, err := rrule.StrToROption("FREQ=YEARLY;" + name + "=" + value)
	if err != nil {
		return false
	}
	switch name {
	case "COUNT", "INTERVAL":
		n, _ := strconv.Atoi(value) // The library has read it.
		return n >= 1 && n <= MaxCount
	case "WKST":
		return options.Wkst.N() == 0
	}
	_, err = rrule.NewRRule(*options)
	return err == nil
}

// checkCombination refuses what the RFC forbids, and what calendar programs read in different ways.
func (p ruleParts) checkCombination() error {
	highest := 0
	for _, weekday := range p.Byweekday {
		highest = max(highest, weekday.N(), -weekday.N())
	}
	byWeek := len(p.Byweekno) > 0
	switch {
	case p.Count > 0 && p.until != "":
		return refuse("rrule", "has both COUNT and UNTIL; give one")
	case highest > 0 && (p.Freq > rrule.MONTHLY || byWeek):
		return refuse("rrule", "can have a number in BYDAY only with FREQ=MONTHLY or YEARLY, and no BYWEEKNO")
	case highest > 5 && (p.Freq == rrule.MONTHLY || len(p.Bymonth) > 0):
		return refuse("rrule", "has the number %d in its BYDAY, but a month has each day at most 5 times", highest)
	case byWeek && p.Freq != rrule.YEARLY:
		return refuse("rrule", "can have BYWEEKNO only with FREQ=YEARLY")
	case byWeek && !namesDays(p.ROption):
		return refuse("rrule", "has BYWEEKNO, but does not say on which days of the week; add BYDAY")
	case len(p.Bymonthday) > 0 && p.Freq == rrule.WEEKLY:
		return refuse("rrule", "cannot have BYMONTHDAY with FREQ=WEEKLY; use FREQ=MONTHLY")
	case len(p.Byyearday) > 0 && p.Freq >= rrule.MONTHLY && p.Freq <= rrule.DAILY:
		return refuse("rrule", "cannot have BYYEARDAY with FREQ=%s; use FREQ=YEARLY", p.Freq)
	}
	return nil
}

func namesDays(o rrule.ROption) bool {
	return len(o.Byweekday)+len(o.Bymonthday)+len(o.Byyearday) > 0
}
