package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/api/wire"
)

// intervalFlag is a duration or a number of months. It is zero until it is given.
type intervalFlag struct{ wire.Interval }

func (f *intervalFlag) Type() string { return "interval" }

func (f *intervalFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }

// ruleFlags says when the occurrences of a series are due.
type ruleFlags struct {
	cron, until string
	every       intervalFlag
}

// addTo comes after the command's time flags, as it gives --tz a second meaning.
func (f *ruleFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.cron, "cron", "", "repeat by this `rule`, such as '30 9 * * MON-FRI' or @daily")
	flags.Var(&f.every, "every", "repeat at this interval, such as 15m, 1d (24 hours) or 1mo")
	flags.StringVar(&f.until, "until", "", "the last `time` that may have an occurrence")
	flags.Lookup("tz").Usage += "; also the zone of a series (default UTC)"
}

func (f *ruleFlags) given() bool { return f.cron != "" || f.every != intervalFlag{} }

// read returns the rule with its zone, and with at as its first instant.
func (f *ruleFlags) read(times timeFlags, at string) (rule wire.PreviewRequest, err error) {
	if (f.cron == "") == (f.every == intervalFlag{}) {
		return rule, usagef("give one of --cron and --every, such as --cron '0 9 * * *' or --every 1h")
	}
	rule.Cron, rule.Every = f.cron, f.every.Interval
	if rule.At, err = times.read("at", at); err != nil {
		return rule, err
	}
	if rule.Until, err = times.read("until", f.until); err != nil {
		return rule, err
	}
	rule.TimeZone, err = f.zoneName(times.Zone)
	return rule, err
}

// zoneName gives the name by which every server knows the zone. Local and offsets have none, so
// they go only with a fixed interval, which needs no zone.
func (f *ruleFlags) zoneName(zone *time.Location) (string, error) {
	if zone == nil {
		return "", nil
	}
	if zone != time.Local {
		if strings.Contains(zone.String(), "/") {
			return zone.String(), nil
		}
		if _, offset := time.Now().In(zone).Zone(); offset == 0 {
			return "", nil
		}
	}
	if f.cron == "" && f.every.Months == 0 {
		return "", nil
	}
	return "", usagef("--tz must be a zone's name such as Europe/Berlin, or UTC, for a rule or months to count in; %s is not", zone)
}

// describeRule says when a series' occurrences are due.
func describeRule(series wire.Recurrence) string {
	text := fmt.Sprintf("cron '%s'", series.Cron)
	if series.Cron == "" {
		text = "every " + series.Every.String()
	}
	if series.TimeZone != "" && series.TimeZone != "UTC" {
		text += " in " + series.TimeZone
	}
	return text
}

// describeBounds says what a series has beyond its rule.
func describeBounds(series wire.Recurrence) string {
	var parts phrases
	parts.add(!series.At.IsZero(), "from %s", instant(series.At))
	parts.add(!series.Until.IsZero(), "until %s", instant(series.Until))
	parts.add(series.CatchUp == action.CatchUpAll, "catch up all")
	parts.add(series.Jitter != 0, "jitter %s", series.Jitter)
	return parts.String()
}
