package cli

import (
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// printOutcome prints what became of an action, or of a key if there is none.
func (a *app) printOutcome(outcome action.Outcome, kind, key string, about *wire.Action) {
	if outcome == action.Stopping && about != nil && about.State == action.StateAborted {
		outcome = stopped
	}
	if about == nil {
		a.Printf("%s: %s %s", outcome, kind, terminal.Word(key))
	} else {
		a.Printf("%s: %s", outcome, describe(*about))
	}
}

func describe(about wire.Action) string {
	return fmt.Sprintf("%s %s is %s, due %s, id %s",
		about.Kind, terminal.Word(about.Key), about.State, describeDue(about), terminal.Word(about.ID))
}

func describeDue(about wire.Action) string {
	if distance := dueDistance(about); distance != "" {
		return phrase.Instant(about.DueAt) + " (" + distance + ")"
	}
	return phrase.Instant(about.DueAt)
}

// dueDistance is empty for a cancelled action, for which nothing happens at its fire time.
func dueDistance(about wire.Action) string {
	if about.State == action.StateCancelled {
		return ""
	}
	return phrase.Relative(about.DueAt)
}

// recovered reports whether an attempt has succeeded since the action's last error.
func recovered(about wire.Action) bool {
	return about.State == action.StateCompleted || about.State == action.StateCompensated
}

// describeSnooze says how long an action has kept snoozing, and why.
func describeSnooze(since time.Time, cause string) string {
	text := "for " + phrase.Roughly(max(0, time.Since(since)))
	if cause != "" {
		text += ": " + cause
	}
	return text
}
