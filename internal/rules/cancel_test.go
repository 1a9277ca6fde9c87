package rules_test

import (
	"strings"
	"testing"
)

// The action is issued at 0s and fires at 10s. A cell has the cancel's outcome and the state that it leaves.
func TestCancelInEveryState(t *testing.T) {
	const undoFailed = "start undoable; finish permanent; start; finish permanent"
	for _, row := range []struct{ setUp, inTime, late, forcedInTime, forcedLate string }{
		{"", "cancelled cancelled", "too_late waiting", "cancelled cancelled", "cancelled cancelled"},
		{"cancel a force", "cancelled cancelled", "cancelled cancelled", "cancelled cancelled", "cancelled cancelled"},
		{"at 2h; upkeep", "cancelled missed", "cancelled missed", "cancelled missed", "cancelled missed"},
		{"start", "too_late started", "too_late started", "stopping started", "stopping started"},
		{"start; finish error", "too_late retrying", "too_late retrying", "stopping aborted", "stopping aborted"},
		{"start; finish permanent", "too_late failed", "too_late failed", "stopping aborted", "stopping aborted"},
		{"start; finish success", "too_late completed", "too_late completed", "too_late completed", "too_late completed"},
		{"start; cancel a force; finish error", "too_late aborted", "too_late aborted", "too_late aborted", "too_late aborted"},
		{"start undoable", "compensating started", "too_late started", "stopping started", "stopping started"},
		{"start undoable; finish error", "compensating compensating", "too_late retrying", "stopping compensating", "stopping compensating"},
		{"start undoable; finish success", "compensating compensating", "too_late completed", "compensating compensating", "too_late completed"},
		{"start undoable; finish permanent", "compensating compensating", "compensating compensating", "compensating compensating", "compensating compensating"},
		{"start undoable; finish permanent; start; finish success", "compensating compensated", "compensating compensated", "compensating compensated", "compensating compensated"},
		{undoFailed, "compensating compensating", "too_late compensation_failed", "stopping aborted", "stopping aborted"},
		{undoFailed + "; cancel a force", "compensating compensating", "too_late aborted", "compensating compensating", "too_late aborted"},
	} {
		for cancel, cell := range map[string]string{
			"cancel stamp=9s": row.inTime, "cancel stamp=10s": row.late, "cancel stamp=9s force": row.forcedInTime, "cancel stamp=10s force": row.forcedLate,
		} {
			t.Run(row.setUp+"; "+cancel, func(t *testing.T) {
				outcome, state, _ := strings.Cut(cell, " ")
				newWorld(t).run("schedule a due=10s within=1h; at 20s").run(row.setUp).
					run(cancel + " -> " + outcome + " a:" + outcome).run("show -> a:" + state)
			})
		}
	}
}
