package cli

import (
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// printComing prints a series' coming times, and the skips that are for none of them.
func (a *app) printComing(timeline wire.Timeline) {
	var rows [][]string
	for _, coming := range timeline.Coming {
		var notes phrase.List
		notes.Add(coming.Overdue, "overdue")
		notes.Add(coming.Skipped, "skipped")
		notes.Add(!coming.MovedFrom.IsZero(), "moved from %s", phrase.Instant(coming.MovedFrom))
		rows = append(rows, []string{"", describeTime(coming.DueAt), notes.String()})
	}
	if len(rows) > 0 {
		a.Printf("")
		a.Printf("Coming times")
		terminal.Table(a.Stdout, rows)
	}
	if timeline.MoreOverdue > 0 {
		a.Printf("  Not listed: %s.", phrase.Count(timeline.MoreOverdue, "more overdue occurrence"))
	}
	if len(timeline.StraySkips) > 0 {
		a.Printf("")
		a.Printf("Skips that match no occurrence, kept for a later series")
	}
	for _, skip := range timeline.StraySkips {
		a.Printf("  %s (%s)", phrase.ExactInstant(skip), phrase.Relative(skip))
	}
}
