package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/importer"
)

func (a *app) importCommand() *cobra.Command {
	var flags importer.Flags
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Schedule the rows of a CSV, .xlsx or JSON Lines file",
		Long: `Schedule the rows of a CSV, .xlsx or JSON Lines file. FILE may be - for standard input.

The columns are kind (or --kind), key, at or after, and payload. Without a payload
column, the remaining columns become the payload, as text. For a file whose columns
have other names, give --key-column and --at-column. A column named time, timezone,
tenant or tags is used as such.

The whole file is checked, also against the server, before anything is written.
Several rows for one key all stand. Importing a file again schedules nothing twice,
and updates the payloads that have changed. If a key has had a cancel, or has a
waiting action that is not in the file, --mode or --issued-at must decide.

A file from "unless export" is taken back as it is, with its ids, options and series.`,
		Example: `  unless import launches.csv --kind launch --tz Europe/Berlin --dry-run
  unless import gigs.csv --kind gig --tz UTC --key-column ID --at-column Date --at-column "Start Time"
  unless import reminders.jsonl`,
		Args: takes("FILE"),
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			return importer.Run(cmd.Context(), a.Console, a.client, args[0], flags)
		}),
	}
	flags.AddTo(cmd)
	cmdline.Complete(cmd, "kind", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeKind(cmd, nil, typed)
	})
	return cmd
}
