package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/wire"
)

// intervalFlag is a duration or a number of months. It is zero until it is given.
type intervalFlag struct{ wire.Interval }

func (f *intervalFlag) Type() string { return "interval" }

func (f *intervalFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }

// ruleFlags says when the occurrences of a series are due.
type ruleFlags struct {
	cron, rrule, until string
	every              intervalFlag
}

// addTo comes after the command's time flags, as it gives --tz a second meaning.
func (f *ruleFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.cron, "cron", "", "repeat by this `rule`, such as '30 9 * * MON-FRI' or @daily")
	flags.StringVar(&f.rrule, "rrule", "",
		"repeat by this `text` of RFC 5545, with DTSTART and RRULE; or @FILE for a calendar file, or @- for standard input")
	flags.Var(&f.every, "every", "repeat at this interval, such as 15m, 1d or 1mo")
	flags.StringVar(&f.until, "until", "", "the last `time` that may have an occurrence")
	flags.Lookup("tz").Usage += "; also the zone of a series (default that of --at, or else UTC)"
}

func (f *ruleFlags) given() bool { return f.rules() > 0 }

// rules counts the flags that each give the times of a series.
func (f *ruleFlags) rules() (n int) {
	for _, given := range []bool{f.cron != "", f.rrule != "", f.every != intervalFlag{}} {
		if given {
			n++
		}
	}
	return n
}

// read returns the rule with its zone, and with at as its first instant.
func (f *ruleFlags) read(times cmdline.Times, at string) (rule wire.PreviewRequest, err error) {
	if f.rules() != 1 {
		return rule, exit.Usagef("give one of --cron, --rrule and --every, such as --cron '0 9 * * *' or --every 1h")
	}
	rule.Cron, rule.RRule, rule.Every = f.cron, f.rrule, f.every.Interval
	if rule.At, err = times.Read("at", at); err != nil {
		return rule, err
	}
	if at != "" {
		if rule.At, err = times.ParseInZone(at); err != nil {
			return rule, err
		}
	}
	if rule.Until, err = times.Read("until", f.until); err != nil {
		return rule, err
	}
	rule.TimeZone, err = f.zoneName(times.Zone, rule.At)
	return rule, err
}

// zoneName gives the tz to send: that of --tz, or else the name of the zone of at. The server reads an offset
// from at itself.
func (f *ruleFlags) zoneName(flag *time.Location, at time.Time) (string, error) {
	if _, own := calendar.TidyRRule(f.rrule, ""); own != "" && flag == nil {
		return own, nil
	}
	zone := cmp.Or(flag, at.Location())
	counts := calendar.Spec{Every: f.every.Duration}.UsesZone()
	switch {
	case strings.Contains(zone.String(), "/") && (flag != nil || counts):
		return zone.String(), nil
	case flag == nil, flag == time.Local && f.every.Duration != 0:
		return "", nil
	case flag == time.Local:
		return "", exit.Usagef("--tz must be a zone's name such as Europe/Berlin, UTC or an offset, " +
			"for a rule or months to count in; Local is not")
	}
	return cmp.Or(calendar.ZoneOf(time.Now().In(flag)), "UTC"), nil
}

// describeRule says when a series' occurrences are due.
func describeRule(series wire.Recurrence) string {
	text := "every " + series.Every.String()
	switch {
	case series.Cron != "":
		text = fmt.Sprintf("cron '%s'", series.Cron)
	case series.RRule != "":
		text = describeRRule(series.RRule)
	}
	if series.TimeZone != "" && series.TimeZone != "UTC" {
		text += " in " + series.TimeZone
	}
	return text
}

// describeBounds says what a series has beyond its rule.
func describeBounds(series wire.Recurrence) string {
	var parts phrase.List
	parts.Add(!series.At.IsZero(), "from %s", phrase.Instant(series.At))
	parts.Add(!series.Until.IsZero(), "until %s", phrase.Instant(series.Until))
	parts.Add(series.Count != 0, "count %d", series.Count)
	parts.Add(series.CatchUp != "", "catch up %s", series.CatchUp)
	parts.Add(series.Jitter != 0, "jitter %s", series.Jitter)
	return parts.String()
}
