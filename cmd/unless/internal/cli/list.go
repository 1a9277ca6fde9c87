package cli

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) listCommand() *cobra.Command {
	var (
		by    filter
		pages pageFlags
	)
	cmd := &cobra.Command{
		Use:   "list [KIND]",
		Short: "List actions",
		Example: `  unless list --state failed
  unless list --tag patient:7 --state waiting,retrying
  unless list --tenant acme --due-from tomorrow --due-to "tomorrow 12:00"
  unless list expire --key-prefix res- --all --json`,
		Args:              by.kindAmong(1),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			query := by.withErrorStates().query()
			if err := pages.addToQuery(cmd, query); err != nil {
				return err
			}
			return a.list(cmd.Context(), query, pages.all)
		}),
	}
	a.addFilterFlags(cmd, &by, action.States())
	by.addErrorFlag(cmd)
	pages.addTo(cmd)
	return cmd
}

func (a *app) list(ctx context.Context, query url.Values, all bool) error {
	header := []string{"KIND", "KEY", "STATE", "DUE", "", "ATTEMPT", "ID", "LAST ERROR"}
	table := pagedTable{app: a, noun: "action", all: all, header: header}
	shortened := false
	err := a.eachPage(ctx, query, func(page wire.Page) (more bool, err error) {
		if a.AsJSON {
			return all, a.PrintJSON(page)
		}
		var rows [][]string
		for _, listed := range page.Actions {
			isLong := terminal.Shorten(listed.LastError, terminal.MaxCellLength) != listed.LastError
			if isLong && slices.Contains(failingStates(), listed.State) {
				shortened = true
			}
			rows = append(rows, []string{
				listed.Kind, listed.Key, stateCell(listed), phrase.Instant(listed.DueAt), distanceCell(listed),
				strconv.Itoa(listed.Attempt), listed.ID, problemCell(listed),
			})
		}
		table.print(append(rows, unmadeRows(page)...), page.NextCursor, page.CatchingUp)
		a.noteUnmade(page)
		return all, nil
	})
	if shortened {
		a.Notef("For the errors in full, run: %s", a.Suggest("errors", query["kind"]...))
	}
	return err
}

// stateCell marks the occurrences of a series, the steps of a sequence, and the actions that are paused or superseded.
func stateCell(listed wire.Action) string {
	var marks phrase.List
	marks.Add(listed.SeriesID != "", "series")
	marks.Add(listed.Items != 0, "%s", phrase.Count(listed.Items, "item"))
	marks.Add(listed.Step != 0, "step %d of %d", listed.Step, listed.Steps)
	marks.Add(listed.Priority != action.PriorityNormal, "%s", listed.Priority)
	marks.Add(!listed.PausedUntil.IsZero(), "paused")
	marks.Add(listed.Superseded, "superseded")
	if len(marks) == 0 {
		return string(listed.State)
	}
	return string(listed.State) + " (" + marks.String() + ")"
}

// distanceCell also has the next attempt of an action that waits for one.
func distanceCell(listed wire.Action) string {
	if listed.NextAt.IsZero() || !listed.State.Live() {
		return dueDistance(listed)
	}
	return dueDistance(listed) + ", next attempt " + phrase.Relative(listed.NextAt)
}

// problemCell prefers a snooze to the last error, which is older.
func problemCell(listed wire.Action) string {
	if recovered(listed) {
		return ""
	}
	if listed.SnoozedSince.IsZero() {
		return terminal.Shorten(listed.LastError, terminal.MaxCellLength)
	}
	return "snoozed " + describeSnooze(listed.SnoozedSince, terminal.Shorten(listed.SnoozeCause, terminal.MaxCellLength))
}

func (a *app) eachPage(ctx context.Context, query url.Values, visit func(wire.Page) (more bool, err error)) error {
	for {
		page, err := client.Get[wire.Page](ctx, a.client, "v1/actions", query)
		if err != nil {
			return err
		}
		if more, err := visit(page); err != nil || !more || page.NextCursor == "" {
			return err
		}
		query.Set("cursor", page.NextCursor)
	}
}
