package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exportfile"
)

func (a *app) exportCommand() *cobra.Command {
	var kind string
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the pending actions and series as JSON Lines",
		Long: `Write the pending actions and series as JSON Lines, to FILE or to standard output.
"unless import" takes them back, with their ids, fire times, payloads and options.

It has the actions that wait, retry or run, of the kinds that the token may read.
It names and counts what it leaves out, such as failed actions. It has no history
and no cancels; to keep those too, take a backup. Payloads are not encrypted in it.`,
		Example: `  unless export pending.jsonl
  unless export --kind remind | unless import - --server http://127.0.0.1:7421`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			path := "-"
			if len(args) > 0 {
				path = args[0]
			}
			return exportfile.Export(cmd.Context(), a.Console, a.client, path, kind)
		}),
	}
	cmd.Flags().StringVar(&kind, "kind", "", "export only this kind")
	cmdline.Complete(cmd, "kind", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeKind(cmd, nil, typed)
	})
	return cmd
}
