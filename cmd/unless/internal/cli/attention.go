package cli

import (
	"slices"
	"strings"

	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// urgency sorts trouble first.
func urgency(kind wire.KindStats) int {
	order := []string{
		"unhandled", "failing", "falling_behind", "stuck", "flooded", "late", "held", "paused", "snoozing", "draining", "ok",
	}
	return slices.Index(order, kind.Status)
}

func (a *app) printAttention(kind wire.KindStats) {
	for _, concern := range kind.Attention {
		// The line of the snoozes says more.
		if concern.Cause != "snoozing" {
			label := strings.ReplaceAll(concern.Cause, "_", " ")
			a.Printf("%s (%s): %s%s", kind.Kind, label, concern.Text, a.wayOut(kind.Kind, concern))
		}
	}
	if kind.Blocked > 0 {
		a.Printf("Blocked: %s of %s, behind an earlier action of the same key",
			phrase.Count(kind.Blocked, "action"), kind.Kind)
	}
}

func (a *app) wayOut(kind string, concern wire.Concern) string {
	switch concern.Cause {
	case "unhandled":
		return " Start its handler or its workers."
	case "paused":
		return " To resume it, run: " + a.Suggest("resume", kind)
	case "failing", "stuck", wire.ConcernParked:
		return " For the errors, run: " + a.Suggest("errors", kind)
	case "flooded":
		return " The tenant is " + terminal.Word(concern.Tenant) + "."
	}
	return ""
}
