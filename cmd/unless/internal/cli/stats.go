package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/serve"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "stats [KIND]",
		Short:             "Show what is wrong, each kind's counts and backlog, the storage in use, and a cluster's nodes",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			stats, err := client.Get[wire.Stats](cmd.Context(), a.client, "v1/stats", nil)
			if err != nil {
				return err
			}
			if err := checkReach(stats.Caller, args); err != nil {
				return err
			}
			others := len(stats.Kinds) > 0
			if len(args) == 1 {
				stats.Kinds = slices.DeleteFunc(stats.Kinds, func(kind wire.KindStats) bool {
					return kind.Kind != args[0]
				})
				stats.Sources = sourcesOf(args[0], stats.Sources)
			}
			return a.Answer(stats, "", func() {
				for _, trouble := range stats.Troubles {
					a.Printf("Trouble: %s", trouble.Detail)
				}
				a.printStats(stats, others)
				if len(args) == 1 && len(stats.Kinds) == 1 && !stats.CatchingUp && !inUse(stats.Kinds[0]) {
					a.noteUnknownKind()
				}
				a.printSources(stats.Sources, stats.Now)
				a.printSubscriptions(stats.Subscriptions)
				a.printOutbox(stats.Outbox)
				a.printStorage(stats.Storage)
				a.printCluster(stats.Cluster)
			})
		}),
	}
}

func (a *app) noteUnknownKind() {
	a.Notef("There are no actions of that kind. For the kinds, run: %s", a.Suggest("stats"))
}

// inUse is false for a kind that is listed only because it is paused, as a misspelt one may be.
func inUse(kind wire.KindStats) bool { return hasActions(kind) || kind.Handled != nil && *kind.Handled }

func hasActions(kind wire.KindStats) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(kind.Counts)), func(n int) bool { return n > 0 })
}

func (a *app) printStats(stats wire.Stats, otherKinds bool) {
	switch {
	case stats.CatchingUp:
		a.Notef("The stats are still catching up with the log. If that persists, look at the server's /healthz.")
	case len(stats.Kinds) > 0:
	case otherKinds:
		a.noteUnknownKind()
	default:
		a.Notef("There are no actions, and no process handles any kind. Start a worker, " +
			"or restart the server with --webhook or --pull.")
	}
	if len(stats.Kinds) == 1 && stats.Kinds[0].Kind == serve.DemoKind && !hasActions(stats.Kinds[0]) && !stats.CatchingUp {
		a.Notef("To see a first action fire, run: %s", serve.FirstAction(a.Console))
	}
	if len(stats.Kinds) == 0 {
		return
	}
	slices.SortStableFunc(stats.Kinds, func(a, b wire.KindStats) int { return cmp.Compare(urgency(a), urgency(b)) })
	rows := [][]string{{
		"KIND", "STATUS", "WAITING", "RUNNING", "RETRYING", "FAILED", "SETTLED", "BACKLOG", "BEHIND", "RATE", "DRAINS IN",
	}}
	for _, kind := range stats.Kinds {
		sum := func(in func(action.State) bool) string {
			total := 0
			for state, n := range kind.Counts {
				if in(state) {
					total += n
				}
			}
			return strconv.Itoa(total)
		}
		name, behind, rate, drainsIn := kind.Kind, "-", "-", "-"
		if kind.Paused {
			name += " (paused)"
		}
		if kind.Backlog > 0 {
			behind = phrase.Roughly(time.Duration(kind.BacklogAge))
			if kind.TimeToDrain != nil {
				drainsIn = phrase.Roughly(time.Duration(*kind.TimeToDrain))
			}
		}
		if kind.DrainRate > 0 {
			rate = fmt.Sprintf("%.1f/s", kind.DrainRate)
			if kind.DrainRate < 1 {
				rate = fmt.Sprintf("%.2f/s", kind.DrainRate)
			}
			if kind.DrainRate < 0.01 {
				rate = fmt.Sprintf("%.2g/h", kind.DrainRate*time.Hour.Seconds())
			}
		}
		rows = append(rows, []string{
			name, strings.ReplaceAll(kind.Status, "_", " "), strconv.Itoa(kind.Counts[action.StateWaiting]),
			strconv.Itoa(kind.Counts[action.StateStarted] + kind.Counts[action.StateCompensating]),
			strconv.Itoa(kind.Counts[action.StateRetrying]), sum(action.State.Parked), sum(action.State.Settled),
			strconv.Itoa(kind.Backlog), behind, rate, drainsIn,
		})
	}
	terminal.Table(a.Stdout, rows)
	for _, kind := range stats.Kinds {
		a.printAttention(kind)
		if s := kind.Snoozed; s != nil {
			a.Printf("Snoozed: %s of %s; the longest is %s, %s",
				phrase.Count(s.Count, "action"), kind.Kind, terminal.Word(s.Key), describeSnooze(s.Since, s.Cause))
		}
	}
	a.printTenants(stats.Kinds)
}

func (a *app) printTenants(kinds []wire.KindStats) {
	rows := [][]string{{"", "KIND", "TENANT", "BACKLOG", "BEHIND"}}
	for _, kind := range kinds {
		for _, t := range kind.Tenants {
			name := "(none)"
			if t.Tenant != "" {
				name = terminal.Word(t.Tenant)
			}
			rows = append(rows,
				[]string{"", kind.Kind, name, strconv.Itoa(t.Backlog), phrase.Roughly(time.Duration(t.BacklogAge))})
		}
	}
	if len(rows) > 1 {
		a.Printf("Tenants with the largest backlogs:")
		terminal.Table(a.Stdout, rows)
	}
}

func (a *app) printStorage(storage *wire.Storage) {
	if storage == nil {
		a.Notef("The server gave no figures for the storage. If that persists, look at its /healthz.")
		return
	}
	limit, oldest := ", with no limit", "the log is empty"
	if storage.LimitBytes != nil {
		limit = fmt.Sprintf(" of %s (%.0f%%)",
			phrase.Size(*storage.LimitBytes), 100*float64(storage.UsedBytes)/float64(*storage.LimitBytes))
	}
	if storage.OldestRecordAge != nil {
		oldest = "the oldest record is " + phrase.Roughly(time.Duration(*storage.OldestRecordAge)) + " old"
	}
	a.Printf("Storage: %s used%s; %s", phrase.Size(storage.UsedBytes), limit, oldest)
}
