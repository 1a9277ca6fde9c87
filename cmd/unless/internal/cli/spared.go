package cli

import (
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// printSparedByCancel tells of an action that still waits after a cancel.
func (a *app) printSparedByCancel(request wire.CancelRequest, spared wire.Action) {
	a.Printf("spared: %s", describe(spared))
	switch {
	case spared.SeriesID != "":
		a.noteSeriesGoesOn(spared.Kind, spared.Key)
	case request.ID != "":
		a.offerCancel("It has another id", spared)
	default:
		a.offerCancel("It was issued at "+phrase.ExactInstant(spared.IssuedAt)+", after this cancel", spared)
	}
}

// printOthers tells what a schedule did to the key's other actions.
func (a *app) printOthers(request wire.ScheduleRequest, result wire.ScheduleResult) {
	for _, replaced := range result.Replaced {
		a.Printf("replaced: %s", describe(replaced))
	}
	for _, spared := range result.Spared {
		a.Printf("spared: %s", describe(spared))
		why := "It was already due"
		if issuedAfter(spared.IssuedAt, request.IssuedAt) || spared.DueAt.After(time.Now()) {
			why = "It was issued at " + phrase.ExactInstant(spared.IssuedAt) + ", after this schedule"
		}
		a.offerCancel(why, spared)
	}
}

func (a *app) offerCancel(why string, spared wire.Action) {
	// An id covers the action whatever its stamp, but only force takes it back after its fire time.
	command := "cancel --id " + terminal.Word(spared.ID)
	if !spared.DueAt.After(time.Now()) {
		command += " --force"
	}
	a.Notef("%s, so it will still run. To cancel it, run: %s", why, a.Suggest(command, spared.Kind, spared.Key))
}
