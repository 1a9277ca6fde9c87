package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// report prints an error and returns the exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return exit.CodeDone
	case errors.Is(err, exit.ErrDeclined):
		return exit.CodeDeclined
	case errors.Is(err, exit.ErrNotDone):
		return exit.CodeNotDone
	case !a.running || exit.IsUsage(err):
		// Cobra's suggestions come on lines of their own.
		a.Notef("unless: %s", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "unless: ")), " "))
		a.Notef("Run `%s --help` for usage.", cmd.CommandPath())
		return exit.CodeUsage
	}
	if mistakes, ok := errors.AsType[config.Mistakes](err); ok {
		for _, mistake := range mistakes {
			a.Notef("unless: %v", mistake)
		}
		return exit.CodeError
	}
	if errors.Is(err, context.Canceled) || cmd.Context().Err() != nil && errors.Is(err, client.ErrNoAnswer) {
		a.Notef("unless: interrupted")
	} else {
		a.Notef("unless: %s", strings.TrimPrefix(err.Error(), "unless: "))
	}
	if hint := hintFor(err); hint != "" {
		a.Notef("%s", hint)
	}
	if hint := exit.Hint(err); hint != "" {
		a.Notef("%s", hint)
	}
	return exit.CodeError
}

func hintFor(err error) string {
	switch {
	case errors.Is(err, client.ErrUnreachable):
		return "Check that it is running, and the address in --server or UNLESS_SERVER. " +
			"A plain `unless serve` listens on " + client.DefaultAddress + "."
	case errors.Is(err, client.ErrDistrusted):
		return "Add its authority to the system's certificates; on Linux, SSL_CERT_FILE can name it."
	case errors.Is(err, client.ErrNotUnless):
		return "Check --server or UNLESS_SERVER."
	}
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok {
		return ""
	}
	switch problem.Code {
	case wire.CodeUnauthorized:
		return "Set UNLESS_TOKEN to the server's token."
	case wire.CodeForbidden:
		if strings.HasPrefix(problem.Detail, wire.DeniedPrefix) {
			return "Set UNLESS_TOKEN to a token that may do this, " +
				"or change this one's roles or kinds in the server's configuration."
		}
		return "Use the server's loopback address, or start it with --allow-host or UNLESS_TOKEN."
	case wire.CodeNoRoute:
		return "Check the path in --server, and that the server is as new as this program."
	case wire.CodeUnavailable, wire.CodeInternal:
		if strings.Contains(problem.Detail, scheduler.ErrNamespaceClosed.Error()) {
			return "" // It says what to do, and a repeat cannot help.
		}
		return "Try again. If it persists, look at the server's log and its /healthz."
	case wire.CodeStorageFull:
		return "Free some disk space on the broker, or restart the server with a shorter --retention."
	}
	return ""
}

// aboutKey adds what to do after a command about one key has failed.
func (a *app) aboutKey(err error, kind, key string) error {
	problem, _ := errors.AsType[*wire.Problem](err)
	// The server names a stamp for every command, but only these can be given one for a single key.
	takesStamp := slices.Contains([]string{"schedule", "cancel", "skip", "erase", "pause", "resume"}, a.command.Name())
	switch {
	case problem != nil && problem.Field == "id":
		return exit.WithHint(err, "Give --id. For the ids, run: %s", a.Suggest("show", kind, key))
	case problem != nil && problem.Field == "tz" && strings.Contains(problem.Detail, "needed with a window"):
		return exit.WithHint(err, "Give --window-tz.")
	case problem != nil && !problem.IssuedAt.IsZero() && takesStamp:
		repeat := "--issued-at " + problem.IssuedAt.Format(time.RFC3339Nano)
		takesID := a.command.Flags().Lookup("id") != nil && firstGiven(a.command, "cron", "rrule", "every") == ""
		if problem.ID != "" && takesID {
			repeat += " --id " + terminal.Word(problem.ID)
		}
		return exit.WithHint(err, "It is safe to repeat the command with %s.", repeat)
	case errors.Is(err, client.ErrNoAnswer), problem != nil && problem.Code == wire.CodeUnknownOutcome:
		return exit.WithHint(err, "The command may have been carried out. To find out, run: %s",
			a.Suggest("show", kind, key))
	}
	return err
}
