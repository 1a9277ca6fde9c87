package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// asidesShown is how many of a source's set-aside events are printed. The JSON has more.
const asidesShown = 3

func sourcesOf(kind string, sources []wire.SourceStats) []wire.SourceStats {
	return slices.DeleteFunc(sources, func(s wire.SourceStats) bool { return s.Kind != kind })
}

func (a *app) printSources(sources []wire.SourceStats, now time.Time) {
	if len(sources) == 0 {
		return
	}
	rows := [][]string{{"SOURCE", "STREAM", "KIND", "UNREAD", "RETRYING", "SET ASIDE", "DROPPED"}}
	for _, s := range sources {
		rows = append(rows, []string{
			s.Source, terminal.Word(cmp.Or(s.Stream, "-")), s.Kind,
			fmt.Sprint(s.Unread), fmt.Sprint(s.Retrying), fmt.Sprint(s.SetAside), fmt.Sprint(s.Dropped),
		})
	}
	terminal.Table(a.Stdout, rows)
	for _, s := range sources {
		if s.Problem != "" {
			a.Printf("Source %s, for %s: %s", s.Source, s.Kind, terminal.Text(s.Problem))
		}
		for _, aside := range s.Recent[:min(len(s.Recent), asidesShown)] {
			a.Printf("Set aside: %s from %s, for %s, %s ago: %s", describeAside(aside), s.Source, s.Kind,
				phrase.Roughly(max(now.Sub(aside.At), 0)), terminal.Text(aside.Cause))
		}
	}
}

func describeAside(aside wire.AsideEvent) string {
	text := "an event"
	if aside.Type != "" {
		text = terminal.Word(aside.Type)
	}
	if aside.ID != "" {
		text += " with the id " + terminal.Word(aside.ID)
	}
	if aside.Seq != 0 {
		text += fmt.Sprintf(" (message %d)", aside.Seq)
	}
	return text
}
