// Package cli has the program's commands. Most of them call a server and print its answer; serve and import
// hand over to their own packages.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/console"
)

// app is one run of the program.
type app struct {
	*console.Console
	onTerminal bool

	args    []string
	command *cobra.Command
	yes     bool
	client  *client.Client
	// running says that the command line was understood, so that an error is no longer about usage.
	running bool
}

// Run carries out a command line on the process's standard streams.
func Run(ctx context.Context, args []string) (exitCode int) {
	a := &app{
		Console:    &console.Console{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr},
		onTerminal: areTerminals(os.Stdin, os.Stdout, os.Stderr),
	}
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) (exitCode int) {
	out := &checkedWriter{to: a.Stdout}
	a.Stdout, a.args = out, args
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	addCompletionCommand(root)
	cmd, err := root.ExecuteContextC(ctx)
	if a.client != nil {
		a.client.Close()
	}
	return a.report(cmd, cmp.Or(out.err, err))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "unless",
		Short: "Do X at time T, unless it is cancelled",
		Long: `Do X at time T, unless it is cancelled.

Exit codes: 0 done, 1 error, 2 usage, 3 too_late, stale, not_found or not_compensable,
a retry of one superseded action, or a cancel that found nothing or left something running.
await also exits with 3 if the action did not complete, and with 4 at its --timeout.`,
		Example: `  unless serve --webhook expire=http://127.0.0.1:8080/expire
  unless schedule expire res-42 --after 15m --payload '{"seats":2}'
  unless cancel expire res-42`,
		Version:           buildVersion().Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.checkArguments,
	}
	root.PersistentFlags().StringVar(&a.Server, "server", "",
		"the server's `URL` (default $UNLESS_SERVER, or http://"+client.DefaultAddress+")")
	root.PersistentFlags().BoolVar(&a.AsJSON, "json", false, "print JSON, for scripts")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Act:", []*cobra.Command{
			a.scheduleCommand(), a.cancelCommand(), a.skipCommand(), a.rescheduleCommand(), a.updateCommand(),
			a.retryCommand(), a.compensateCommand(), a.eraseCommand(), a.importCommand(),
		}},
		{"Look:", []*cobra.Command{
			a.showCommand(), a.listCommand(), a.errorsCommand(), a.seriesCommand(), a.previewCommand(), a.watchCommand(),
			a.awaitCommand(), a.statsCommand(), a.operationCommand(), a.exportCommand(),
		}},
		{"Operate:", []*cobra.Command{
			a.serveCommand(), a.rulesCommand(), a.pauseCommand(), a.resumeCommand(), a.pauseCleaningCommand(),
			a.requireEncryptionCommand(), a.backupCommand(), a.repairCommand(), a.outboxCommand(), a.versionCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

type runFunc func(cmd *cobra.Command, args []string) error

// local is the body of a command that needs no server.
func (a *app) local(run runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		a.running, a.command = true, cmd
		return run(cmd, args)
	}
}

// remote is the body of a command that uses a.client.
func (a *app) remote(run runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		return a.local(run)(cmd, args)
	}
}

func (a *app) connect() error {
	token, err := client.TokenFromEnvironment()
	if err != nil {
		return err
	}
	a.client, err = client.New(cmp.Or(a.Server, os.Getenv("UNLESS_SERVER"), client.DefaultAddress), token)
	return err
}

// checkArguments refuses what would silently become another command. An empty
// --id, --tag or --key-prefix, as an unset shell variable gives, would widen a cancel;
// and JSON would turn bytes that are not UTF-8 into another key.
func (a *app) checkArguments(cmd *cobra.Command, args []string) (err error) {
	if cmd.Name() == cobra.ShellCompRequestCmd {
		return nil
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		isMissing := value == "" && flag.Name != "reason"
		if flag.Value.Type() == "string" && (isMissing || !utf8.ValidString(value)) {
			err = fmt.Errorf("--%s is empty or not UTF-8", flag.Name)
		}
	})
	for i, arg := range args {
		if arg == "" || !utf8.ValidString(arg) && cmd.Name() != "import" {
			err = fmt.Errorf("argument %d is empty or not UTF-8", i+1)
		}
	}
	return cmp.Or(err, cmdline.CheckRepeats(cmd, a.args))
}

// checkedWriter keeps the first error, so that output lost to a full disk is not a success.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.err = cmp.Or(w.err, err)
	return n, err
}
