package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/sqltx"
)

// outboxTextWidth is how much of a row's command or payload is printed. The JSON has the rest.
const outboxTextWidth = 200

func (a *app) outboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "outbox",
		Short: "List or discard the outbox's failed rows, or print its tables",
		// Cobra would answer an unknown word with its help and exit code 0.
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return exit.Usagef("outbox has three commands: list, discard ROW and schema")
		},
	}
	cmd.AddCommand(a.outboxListCommand(), a.outboxDiscardCommand(), a.outboxSchemaCommand())
	return cmd
}

func (a *app) outboxListCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Short:             "List the rows that are parked or wait for a retry, each with its cause",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.remote(func(cmd *cobra.Command, _ []string) error { return a.listOutbox(cmd.Context()) }),
	}
}

func (a *app) listOutbox(ctx context.Context) error {
	listed := 0
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := client.Get[wire.OutboxPage](ctx, a.client, "v1/outbox", client.Query("cursor", cursor))
		if err != nil {
			return err
		}
		err = a.Answer(page, "", func() {
			for _, row := range page.Rows {
				a.printOutboxRow(row)
			}
		})
		if err != nil {
			return err
		}
		listed, cursor = listed+len(page.Rows), page.NextCursor
	}
	switch {
	case a.AsJSON:
	case listed == 0:
		a.Notef("No row has failed. For the backlog, run: %s", a.Suggest("stats"))
	default:
		a.Notef("If you still want a parked row's command, give it again. Then run: %s", a.Suggest("outbox discard ROW"))
	}
	return nil
}

func (a *app) printOutboxRow(row wire.OutboxRow) {
	state := "parked"
	if !row.Parked {
		state = "retrying after " + phrase.Count(row.Attempts, "attempt")
	}
	subject := terminal.Word(cmp.Or(row.Operation, "?"))
	for _, name := range []string{row.Kind, row.Key} {
		if name != "" {
			subject += " " + terminal.Word(name)
		}
	}
	a.Printf("row %d, %s: %s", row.Row, state, subject)
	a.Printf("  cause:   %s", row.Error)
	a.Printf("  command: %s", terminal.Shorten(row.Command, outboxTextWidth))
	switch {
	case row.Encrypted:
		a.Printf("  payload: (encrypted)")
	case row.Payload != "":
		a.Printf("  payload: %s", terminal.Shorten(row.Payload, outboxTextWidth))
	}
}

func (a *app) outboxDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "discard ROW",
		Short:             "Delete a row that has failed, without sending it",
		Example:           "  unless outbox discard 17",
		Args:              takes("ROW"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			row, err := strconv.Atoi(args[0])
			if err != nil || row < 1 {
				return exit.Usagef("ROW must be a number from: %s", a.Suggest("outbox list"))
			}
			request := wire.DiscardRequest{Row: row}
			result, err := client.Post[wire.DiscardResult](cmd.Context(), a.client, "v1/outbox/discard", request)
			switch {
			case err != nil:
				return err
			case !result.Discarded:
				return a.Answer(result, action.NotFound, func() { a.Printf("not_found: no row %d has failed", row) })
			}
			return a.Answer(result, "", func() { a.Printf("discarded: row %d", row) })
		}),
	}
}

func (a *app) outboxSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "schema",
		Short:             "Print the SQL that makes the outbox and the inbox in PostgreSQL; this needs no server",
		Example:           "  unless outbox schema > migrations/0007_unless.sql",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.local(func(*cobra.Command, []string) error {
			schema := sqltx.PostgresSchema()
			return a.Answer(map[string]string{"outbox": schema.Outbox, "inbox": schema.Inbox}, "", func() {
				fmt.Fprintf(a.Stdout, "%s\n%s", schema.Outbox, schema.Inbox)
			})
		}),
	}
}

func (a *app) printOutbox(stats *wire.OutboxStats) {
	switch {
	case stats == nil:
		return
	case stats.Problem != "":
		a.Printf("Outbox: it cannot be read: %s", stats.Problem)
		return
	}
	var figures phrase.List
	figures.Add(true, "%s waiting", phrase.Count(stats.Waiting, "row"))
	figures.Add(stats.Waiting > 0, "the oldest for %s", phrase.Roughly(time.Duration(stats.OldestAge)))
	figures.Add(stats.Retrying > 0, "%d retrying", stats.Retrying)
	figures.Add(true, "%d parked", stats.Parked)
	a.Printf("Outbox: %s", figures.String())
	if stats.Parked+stats.Retrying > 0 {
		a.Notef("For the rows that have failed, run: %s", a.Suggest("outbox list"))
	}
}
