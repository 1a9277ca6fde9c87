package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) seriesCommand() *cobra.Command {
	var (
		by     filter
		states []action.SeriesState
		pages  pageFlags
	)
	cmd := &cobra.Command{
		Use:   "series [KIND]",
		Short: "List series",
		Example: `  unless series --state paused
  unless series report --key-prefix clinic- --all --json`,
		Args:              by.kindAmong(1),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			query := by.seriesQuery(states...)
			if err := pages.addToQuery(cmd, query); err != nil {
				return err
			}
			return a.listSeries(cmd.Context(), query, states, pages.all)
		}),
	}
	cmd.Flags().StringVar(&by.kind, "kind", "", "only series of this kind")
	cmd.Flags().StringVar(&by.keyPrefix, "key-prefix", "", "only series whose key begins with this")
	by.addLabelFlags(cmd, "only series")
	cmdline.AddChoices(cmd, &states, "state", "only series in these states", action.SeriesStateActive,
		action.SeriesStatePaused, action.SeriesStateEnded)
	cmdline.Complete(cmd, "kind", a.completeKind)
	pages.addTo(cmd)
	return cmd
}

// seriesQuery asks for every state if there are several, as the route takes only one.
func (f filter) seriesQuery(states ...action.SeriesState) url.Values {
	values := f.queryOfAnyState()
	if len(states) == 1 {
		values.Set("state", string(states[0]))
	}
	return values
}

func (a *app) listSeries(ctx context.Context, query url.Values, states []action.SeriesState, all bool) error {
	table := pagedTable{app: a, noun: "series", all: all, header: []string{"KIND", "KEY", "STATE", "RULE", "NEXT"}}
	return a.eachSeriesPage(ctx, query, func(page wire.SeriesPage) (more bool, err error) {
		if len(states) > 1 {
			page.Series = slices.DeleteFunc(page.Series, func(listed wire.Series) bool {
				return !slices.Contains(states, listed.State)
			})
		}
		if a.AsJSON {
			return all, a.PrintJSON(page)
		}
		var rows [][]string
		for _, listed := range page.Series {
			row := []string{
				listed.Kind, listed.Key, describeState(listed),
				terminal.Shorten(describeRule(listed.Recurrence), terminal.MaxCellLength),
			}
			if !listed.NextDueAt.IsZero() {
				row = append(row, phrase.Instant(listed.NextDueAt), phrase.Relative(listed.NextDueAt))
			}
			rows = append(rows, row)
		}
		table.print(rows, page.NextCursor, page.CatchingUp)
		return all, nil
	})
}

func (a *app) eachSeriesPage(
	ctx context.Context, query url.Values, visit func(wire.SeriesPage) (more bool, err error),
) error {
	for {
		page, err := client.Get[wire.SeriesPage](ctx, a.client, "v1/series", query)
		if err != nil {
			return err
		}
		if more, err := visit(page); err != nil || !more || page.NextCursor == "" {
			return err
		}
		query.Set("cursor", page.NextCursor)
	}
}

// printSeriesOutcome prints what became of a key's series, or of the key if there is none.
func (a *app) printSeriesOutcome(outcome action.Outcome, kind, key string, series *wire.Series) {
	if series == nil {
		a.printOutcome(outcome, kind, key, nil)
	} else {
		a.Printf("%s: the series of %s %s (%s) is %s",
			outcome, kind, terminal.Word(key), describeRule(series.Recurrence), describeProgress(*series))
	}
}

// describeProgress gives a series' state, and its next fire time if that is going to be kept.
func describeProgress(series wire.Series) string {
	if series.NextDueAt.IsZero() || series.State == action.SeriesStatePaused {
		return describeState(series)
	}
	return fmt.Sprintf("%s, next due %s (%s)",
		series.State, phrase.Instant(series.NextDueAt), phrase.Relative(series.NextDueAt))
}

func describeState(series wire.Series) string {
	if series.Sealed {
		return string(series.State) + " (sealed)"
	}
	return string(series.State)
}
