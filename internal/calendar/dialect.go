package calendar

import (
	"regexp"
	"strconv"
	"strings"
)

// In Quartz and EventBridge, which are the programs that need "?", the week begins with Sunday as 1. Here, as in cron, Sunday is 0.
const (
	cronSunday   = 0
	quartzSunday = 1
)

var (
	weekdayNames = [...]string{"SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"}
	// A number after "#" or "/" is a count, which means the same everywhere.
	weekdayNumber = regexp.MustCompile(`(^|[,-])(\d+)`)
)

// CheckDialect refuses a rule that other cron programs read differently, and says how to write each reading.
// It is for new rules. [Parse] does not call it, so that a stored rule goes on running.
func CheckDialect(rule string) error {
	parts, err := splitCron(rule)
	if err != nil {
		return err
	}
	written := strings.Fields(strings.ToUpper(rule))
	misplaced := strings.Contains(parts[0]+parts[1]+parts[2]+parts[4], "?")
	switch {
	case misplaced:
		const problem = "can have ? only in the day of the month or the day of the week"
		return refuseReadings(problem, asEventBridge(written), withStars(written))
	case len(written) == 6 && strings.Contains(rule, "?") && weekdayNumber.MatchString(parts[5]):
		const problem = "has ? and a numbered day of the week, which programs count differently, so give the day's name"
		return refuseReadings(problem,
			reading{"if Sunday is 1, as in Quartz", withNamedDays(written, quartzSunday)},
			reading{"if Sunday is 0, as in cron and Spring", withNamedDays(written, cronSunday)})
	}
	return nil
}

// reading is one meaning of a doubtful rule, in fields that have no other. They are nil if the rule cannot mean that.
type reading struct {
	condition string
	fields    []string
}

func refuseReadings(problem string, readings ...reading) error {
	for _, r := range readings {
		rule := strings.Join(r.fields, " ")
		if _, err := parseCron(rule); err == nil {
			problem += "; " + r.condition + ", write " + strconv.Quote(rule)
		}
	}
	return refuse("cron", "%s", problem)
}

// asEventBridge reads six fields as beginning with the minutes and ending with the year.
func asEventBridge(written []string) reading {
	if len(written) != 6 || written[5] != "*" {
		return reading{}
	}
	return reading{"if it is an EventBridge rule, which ends with the year", withNamedDays(starred(written[:5]), quartzSunday)}
}

func withStars(written []string) reading {
	if len(written) == 6 {
		return reading{"if it begins with the seconds", starred(written)}
	}
	return reading{"for any value", starred(written)}
}

func starred(fields []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(fields, " "), "?", "*"))
}

// withNamedDays puts names for the numbers in the last field. It returns nil if one is no day in that way of counting.
func withNamedDays(fields []string, sunday int) []string {
	last, valid := len(fields)-1, true
	named := weekdayNumber.ReplaceAllStringFunc(fields[last], func(found string) string {
		digits := strings.TrimLeft(found, ",-")
		number, err := strconv.Atoi(digits)
		if err != nil || number < sunday || number > len(weekdayNames) {
			valid = false
			return found
		}
		return strings.TrimSuffix(found, digits) + weekdayNames[(number-sunday)%len(weekdayNames)]
	})
	if !valid {
		return nil
	}
	if named == "SUN-SUN" && fields[last] == "0-7" {
		named = "SUN-SAT"
	}
	return append(fields[:last:last], named)
}
