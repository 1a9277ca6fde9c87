package wire

import (
	"cmp"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// window returns the request's own, or else its kind's.
func (r ScheduleRequest) window(defaults command.Command) string {
	if r.Window == nil {
		return defaults.Window
	}
	return *r.Window
}

// windowZone returns the zone of the request's window. A request's tz belongs to its series, if it declares one.
func (r ScheduleRequest) windowZone(defaults command.Command, when rules.When) string {
	switch {
	case when.Repeats():
		return ""
	case r.window(defaults) == "":
		return r.TimeZone // The rules refuse it, if there is one.
	}
	return cmp.Or(r.TimeZone, defaults.WindowZone)
}
