package cli

import (
	"strconv"
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) printSubscriptions(all []wire.SubscriptionStats) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"SUBSCRIPTION", "STATUS", "UNREAD", "BEHIND"}}
	for _, s := range all {
		status, behind := "ok", "-"
		if s.Failing != nil {
			status = "failing"
		}
		if s.Unread > 0 {
			behind = phrase.Roughly(time.Duration(s.Lag))
		}
		rows = append(rows, []string{s.Name, status, strconv.FormatUint(s.Unread, 10), behind})
	}
	terminal.Table(a.Stdout, rows)
	for _, s := range all {
		if f := s.Failing; f != nil {
			a.Printf("Not sent: %s keeps trying the event %s, a %s of %s: %s", s.Name, f.ID, f.Type, f.Kind, f.Error)
		}
		if !s.GapAt.IsZero() {
			a.Printf("Gap: %s may have missed events, which the retention had removed by %s",
				s.Name, s.GapAt.Format(time.RFC3339))
		}
	}
}
