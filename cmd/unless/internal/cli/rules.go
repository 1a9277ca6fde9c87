package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/ruletest"
)

func (a *app) rulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Try a configuration's rules on sample events; this needs no server",
		// Cobra would answer an unknown word with its help and exit code 0.
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return exit.Usagef("rules has one command: unless rules test FILE --config unless.toml")
		},
	}
	cmd.AddCommand(a.rulesTestCommand())
	return cmd
}

func (a *app) rulesTestCommand() *cobra.Command {
	var flags ruletest.Flags
	cmd := &cobra.Command{
		Use:   "test FILE --config FILE",
		Short: "Print the commands that sample events would give",
		Long: `Print the commands that sample events would give. FILE may be - for standard input.

The file has one event, a JSON array of them, or one on each line. An event is a
CloudEvent, or a plain message such as {"subject": "order.placed", "data": {"order": 42}},
which may also have "headers" and the "time" at which it was stored.

It needs no server, and none of the configuration's secrets.
The exit code is 3 if an event would be set aside, or if none gives a command.`,
		Example: `  unless rules test events.jsonl --config unless.toml`,
		Args:    takes("FILE"),
		RunE: a.local(func(cmd *cobra.Command, args []string) error {
			return ruletest.Run(cmd.Context(), a.Console, args[0], flags)
		}),
	}
	flags.AddTo(cmd)
	return cmd
}
