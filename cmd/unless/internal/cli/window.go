package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/wire"
)

// windowFlags has the zone apart from --tz, which may be given only to read --at, and must not move a kind's window.
type windowFlags struct{ hours, zone string }

func (f *windowFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.hours, "window", "",
		"start attempts only in these `hours`, such as 'MON-FRI 08:00-20:00', or in any with 'none'")
	flags.StringVar(&f.zone, "window-tz", "",
		"the `zone` of the window, also of the kind's own (default --tz with --window, or else the kind's)")
}

// read fills in the window and its zone. The zone of --tz is nil if that was not given.
func (f *windowFlags) read(request *wire.ScheduleRequest, zone *time.Location) error {
	if f.zone != "" {
		request.TimeZone = f.zone
	}
	switch f.hours {
	case "":
		return nil
	case "none":
		request.Window = new("")
		return nil
	}
	request.Window = &f.hours
	switch {
	case f.zone != "" || zone == nil:
	case zone == time.Local:
		return exit.Usagef("--tz must be a zone's name such as Europe/Berlin, UTC or an offset, for a window; Local is not")
	case strings.Contains(zone.String(), "/"):
		request.TimeZone = zone.String()
	default:
		request.TimeZone = cmp.Or(calendar.ZoneOf(time.Now().In(zone)), "UTC")
	}
	return nil
}

func windowRows(shown wire.Action) (rows [][]string) {
	if shown.Window != "" {
		rows = append(rows, []string{"", "window", shown.Window + " in " + shown.WindowZone})
	}
	if !shown.AskedAt.IsZero() {
		rows = append(rows, []string{"", "moved from", phrase.Instant(shown.AskedAt)})
	}
	return rows
}
