package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

// failingStates are those in which an action's last error is its present trouble.
func failingStates() []action.State {
	return append([]action.State{action.StateRetrying}, parkedStates()...)
}

func (a *app) errorsCommand() *cobra.Command {
	var by filter
	cmd := &cobra.Command{
		Use:   "errors [KIND]",
		Short: "Group the failed and retrying actions by their error",
		Long: `Group the failed and retrying actions by their error, the largest group first.

Errors that differ only in keys, ids or numbers are one group. Give a group's id
to list, retry or cancel with --error.`,
		Example:           "  unless errors\n  unless errors expire --state failed",
		Args:              by.kindAmong(1),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			groups, err := client.Get[wire.ErrorGroups](cmd.Context(), a.client, "v1/errors", by.query())
			if err != nil {
				return err
			}
			return a.Answer(groups, "", func() { a.printErrorGroups(by, groups) })
		}),
	}
	a.addFilterFlags(cmd, &by, failingStates())
	return cmd
}

func (a *app) printErrorGroups(by filter, groups wire.ErrorGroups) {
	if groups.CatchingUp {
		a.noteIndexBehind()
	}
	if len(groups.Groups) == 0 {
		a.Notef("No failed or retrying action matches.")
		return
	}
	for _, group := range groups.Groups {
		var states phrase.List
		for _, state := range failingStates() {
			states.Add(group.States[state] > 0, "%d %s", group.States[state], state)
		}
		a.Printf("%s of %s (%s), error %s", phrase.Count(group.Count, "action"), group.Kind, &states, group.ID)
		for line := range strings.Lines(group.Error) {
			a.Printf("  %s", strings.TrimRight(line, "\r\n"))
		}
		a.Printf("")
	}
	if groups.Others > 0 {
		a.Printf("Other errors: %s. To see them, give a narrower filter.", phrase.Count(groups.Others, "action"))
	}
	if groups.Partial {
		a.Notef("There were too many actions to look at, so there are more than these counts say.")
	}
	first := groups.Groups[0]
	by.kind, by.errorID = first.Kind, first.ID
	retry := "retry"
	if first.States[action.StateRetrying] > 0 || len(by.states) > 0 && !by.states[0].Parked() {
		retry += " --now"
	}
	a.Notef("To list the first group, run: %s", a.Suggest("list "+by.flags()))
	a.Notef("To retry it, run: %s", a.Suggest(retry+" "+by.flags()))
}
