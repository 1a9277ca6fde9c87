package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "stats [KIND]",
		Short:             "Show each kind's counts, how far behind it is, and the storage in use",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			stats, err := client.Get[wire.Stats](cmd.Context(), a.client, "v1/stats", nil)
			if err != nil {
				return err
			}
			others := len(stats.Kinds) > 0
			if len(args) == 1 {
				stats.Kinds = slices.DeleteFunc(stats.Kinds, func(kind wire.KindStats) bool { return kind.Kind != args[0] })
			}
			return a.answer(stats, "", func() {
				a.printStats(stats, others)
				a.printStorage(stats.Storage)
			})
		}),
	}
}

func (a *app) noteUnknownKind() {
	a.notef("There are no actions of that kind. For the kinds, run: %s", a.suggest("stats"))
}

func (a *app) printStats(stats wire.Stats, otherKinds bool) {
	switch {
	case stats.CatchingUp:
		a.notef("The stats are still catching up with the log. If that persists, look at the server's /healthz.")
	case len(stats.Kinds) > 0:
	case otherKinds:
		a.noteUnknownKind()
	default:
		a.notef("There are no actions. To make one, run: %s --after 1m", a.suggest("schedule", "demo", "first"))
	}
	if len(stats.Kinds) == 0 {
		return
	}
	rows := [][]string{{"KIND", "WAITING", "RUNNING", "RETRYING", "FAILED", "SETTLED", "BACKLOG", "BEHIND", "RATE", "DRAINS IN"}}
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
		name, behind, drainsIn := kind.Kind, "-", "-"
		if kind.Paused {
			name += " (paused)"
		}
		if kind.Backlog > 0 {
			behind, drainsIn = roughly(time.Duration(kind.BacklogAge)), "not draining"
			if kind.TimeToDrain != nil {
				drainsIn = roughly(time.Duration(*kind.TimeToDrain))
			}
		}
		rows = append(rows, []string{
			name, strconv.Itoa(kind.Counts[action.StateWaiting]),
			strconv.Itoa(kind.Counts[action.StateStarted] + kind.Counts[action.StateCompensating]),
			strconv.Itoa(kind.Counts[action.StateRetrying]), sum(action.State.Parked), sum(action.State.Settled),
			strconv.Itoa(kind.Backlog), behind, fmt.Sprintf("%.1f/s", kind.DrainRate), drainsIn,
		})
	}
	terminal.Table(a.stdout, rows)
	for _, kind := range stats.Kinds {
		if s := kind.Snoozed; s != nil {
			a.printf("Snoozed: %s of %s; the longest is %s, %s", count(s.Count, "action"), kind.Kind, terminal.Word(s.Key), describeSnooze(s.Since, s.Cause))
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
			rows = append(rows, []string{"", kind.Kind, name, strconv.Itoa(t.Backlog), roughly(time.Duration(t.BacklogAge))})
		}
	}
	if len(rows) > 1 {
		a.printf("Tenants with the largest backlogs:")
		terminal.Table(a.stdout, rows)
	}
}

func (a *app) printStorage(storage *wire.Storage) {
	if storage == nil {
		a.notef("The server gave no figures for the storage. If that persists, look at its /healthz.")
		return
	}
	limit, oldest := ", with no limit", "the log is empty"
	if storage.LimitBytes != nil {
		limit = fmt.Sprintf(" of %s (%.0f%%)", size(*storage.LimitBytes), 100*float64(storage.UsedBytes)/float64(*storage.LimitBytes))
	}
	if storage.OldestRecordAge != nil {
		oldest = "the oldest record is " + roughly(time.Duration(*storage.OldestRecordAge)) + " old"
	}
	a.printf("Storage: %s used%s; %s", size(storage.UsedBytes), limit, oldest)
}
