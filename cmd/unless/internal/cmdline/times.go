package cmdline

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/moment"
)

// Times says how a command reads the times that it is given.
type Times struct{ moment.Reader }

// AddTo adds --tz and --date-order.
func (f *Times) AddTo(cmd *cobra.Command) {
	const zoneUsage = "the `zone` of times that name none, such as Europe/Berlin, UTC or Local"
	cmd.Flags().Func("tz", zoneUsage, func(text string) (err error) {
		f.Zone, err = moment.ParseZone(text)
		return err
	})
	AddChoice(cmd, &f.Order, "date-order", "how to read a date such as 03/04/2027", moment.DayFirst, moment.MonthFirst)
}

// Read returns the zero time for a flag that was not given.
func (f *Times) Read(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	parsed, err := f.Parse(text)
	if err != nil {
		return parsed, exit.Usagef("--%s %w", name, err)
	}
	if parsed.Unix() < 0 {
		return parsed, exit.Usagef("--%s is before 1970", name)
	}
	return parsed, nil
}
