package rule

import (
	"reflect"
	"time"

	"github.com/unless/unless/internal/wire"
)

// valueKind is what can be said of an option's values without seeing one.
type valueKind struct {
	// expected describes a good value. It takes the place of the refusals that would quote an event's data.
	expected string
	// sample stands in for a template while the rest of the rule is checked. A time has the present instead.
	sample string
}

const (
	expectTime     = "an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z"
	expectDuration = `a duration such as "30s", "1h30m" or "7d"`
)

// valuesByName has the options whose type does not say enough.
var valuesByName = map[string]valueKind{
	"at":        {expected: expectTime + ", from 10 years ago to 100 years ahead"},
	"issued_at": {expected: expectTime + ", at most 10 years ago"},
	"until":     {expected: expectTime + ", that is not before at", sample: "9999-01-01T00:00:00Z"},
	"sequence":  {expected: "fire times that rise from step to step, for payloads of at most 256 KiB in all"},
	// Of the modes, this one goes with every other option but those of a digest.
	"mode":      {expected: `"replace", "add", "debounce" or "digest"`, sample: "debounce"},
	"cron":      {expected: `a cron rule such as "30 9 * * MON-FRI"`, sample: "@daily"},
	"rrule":     {expected: "the lines DTSTART and RRULE of RFC 5545", sample: "DTSTART:20000101\nRRULE:FREQ=DAILY"},
	"count":     {expected: "a whole number from 1 to 1000000", sample: "1"},
	"every":     {expected: `an interval such as "90s", "7d" or "1mo"`, sample: "1d"},
	"tz":        {expected: `the name of a zone, such as "Europe/Berlin"`, sample: "UTC"},
	"priority":  {expected: `"high", "normal" or "low"`, sample: "normal"},
	"window":    {expected: `hours such as "MON-FRI 08:00-20:00"`, sample: "08:00-20:00"},
	"max_items": {expected: "a number from 1 to 256", sample: "1"},
	"catch_up":  {expected: `"latest" or "all"`, sample: "latest"},
}

func (f field) values() valueKind {
	if known, ok := valuesByName[f.name]; ok {
		return known
	}
	switch f.goType {
	case reflect.TypeFor[time.Time]():
		return valueKind{expected: expectTime}
	case reflect.TypeFor[*wire.Duration]():
		return valueKind{expected: expectDuration + " that fits the other options", sample: "0s"}
	case reflect.TypeFor[bool]():
		return valueKind{expected: "true or false", sample: "false"}
	}
	return valueKind{expected: "text", sample: "sample"}
}
