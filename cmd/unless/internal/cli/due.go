package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/internal/calendar"
)

// addDueFlags adds a range of fire times, whose ends have become instants by the time that the command runs.
// The server cannot read "today" for us, as this machine's zone may have no name.
func (f *filter) addDueFlags(cmd *cobra.Command) {
	const forms = `, which may be now, today, tomorrow or "tomorrow 12:00"`
	cmd.Flags().StringVar(&f.dueFrom, "due-from", "", "only actions that are due at or after this `time`"+forms)
	cmd.Flags().StringVar(&f.dueTo, "due-to", "", "only actions that are due at or before this `time`; a day such as today counts whole")
	f.times.AddTo(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		now := time.Now().In(cmp.Or(f.times.Zone, time.Local))
		if f.dueFrom, _, err = f.readDue("due-from", f.dueFrom, now); err != nil {
			return err
		}
		_, f.dueTo, err = f.readDue("due-to", f.dueTo, now)
		return err
	}
}

// readDue gives the first and the last instant that the text names, in RFC 3339. They differ only for a whole day.
func (f *filter) readDue(flag, text string, now time.Time) (first, last string, err error) {
	if text == "" || strings.EqualFold(text, "now") {
		return text, text, nil
	}
	if day, ok := calendar.ParseNearDay(text); ok {
		begin, end := day.Span(now)
		return begin.Format(time.RFC3339Nano), end.Format(time.RFC3339Nano), nil
	}
	at, err := f.times.Read(flag, text)
	instant := at.Format(time.RFC3339Nano)
	return instant, instant, err
}
