package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/serve"
)

func (a *app) serveCommand() *cobra.Command {
	var flags serve.Flags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server: the HTTP API, the dashboard and the deliveries",
		Long: `Run the server: the HTTP API, the dashboard and the deliveries.

It runs its own broker in the data folder, unless --nats names one. Off loopback it
needs a token, in UNLESS_TOKEN or in the --config file.
SIGHUP reloads the --config file, secrets and certificates.
SIGTERM or Ctrl-C stops it once running deliveries end.`,
		Example: `  unless serve --data data --webhook expire=http://127.0.0.1:8080/expire
  unless serve --data data --pull expire
  unless serve --fake-time --pull expire
  unless serve --nats tls://nats.example.com:4222 --nats-creds unless.creds --config unless.toml`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.local(func(cmd *cobra.Command, _ []string) error {
			if err := flags.Check(cmd.Flags()); err != nil {
				return err
			}
			return serve.Run(cmd.Context(), a.Console, flags, buildVersion().Version)
		}),
	}
	flags.AddTo(cmd)
	return cmd
}
