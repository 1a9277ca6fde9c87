package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const (
	exitDone     = 0
	exitError    = 1
	exitUsage    = 2
	exitDeclined = 3
)

// errDeclined ends a command that has printed its outcome, but could not do what was asked.
var errDeclined = errors.New("declined")

func declined(outcome action.Outcome) bool {
	return outcome == action.TooLate || outcome == action.Stale || outcome == action.NotFound || outcome == action.NotCompensable
}

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// hintedError says what to do next.
type hintedError struct {
	error
	hint string
}

func (e hintedError) Unwrap() error { return e.error }

func withHint(err error, format string, args ...any) error {
	return hintedError{err, fmt.Sprintf(format, args...)}
}

// report prints an error and returns the exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errDeclined):
		return exitDeclined
	case !a.running || errors.As(err, &usageError{}):
		// Cobra's suggestions come on lines of their own.
		a.notef("unless: %s", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "unless: ")), " "))
		a.notef("Run `%s --help` for usage.", cmd.CommandPath())
		return exitUsage
	}
	if mistakes, ok := errors.AsType[config.Mistakes](err); ok {
		for _, mistake := range mistakes {
			a.notef("unless: %v", mistake)
		}
		return exitError
	}
	if errors.Is(err, context.Canceled) || cmd.Context().Err() != nil && errors.Is(err, client.ErrNoAnswer) {
		a.notef("unless: interrupted")
	} else {
		a.notef("unless: %s", strings.TrimPrefix(err.Error(), "unless: "))
	}
	if hint := hintFor(err); hint != "" {
		a.notef("%s", hint)
	}
	if hinted, ok := errors.AsType[hintedError](err); ok {
		a.notef("%s", hinted.hint)
	}
	return exitError
}

func hintFor(err error) string {
	switch {
	case errors.Is(err, client.ErrUnreachable):
		return "Check that it is running, and the address in --server or UNLESS_SERVER. A plain `unless serve` listens on " + defaultAddress + "."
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
			return "Set UNLESS_TOKEN to a token that may do this, or change this one's roles or kinds in the server's configuration."
		}
		return "Use the server's loopback address, or start it with --allow-host or UNLESS_TOKEN."
	case wire.CodeNoRoute:
		return "Check the path in --server, and that the server is as new as this program."
	case wire.CodeUnavailable, wire.CodeInternal:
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
	takesStamp := slices.Contains([]string{"schedule", "cancel", "skip", "erase"}, a.command.Name())
	switch {
	case problem != nil && problem.Field == "id":
		return withHint(err, "Give --id. For the ids, run: %s", a.suggest("show", kind, key))
	case problem != nil && !problem.IssuedAt.IsZero() && takesStamp:
		repeat := "--issued-at " + problem.IssuedAt.Format(time.RFC3339Nano)
		takesID := a.command.Flags().Lookup("id") != nil && firstGiven(a.command, "cron", "every") == ""
		if problem.ID != "" && takesID {
			repeat += " --id " + terminal.Word(problem.ID)
		}
		return withHint(err, "It is safe to repeat the command with %s.", repeat)
	case errors.Is(err, client.ErrNoAnswer), problem != nil && problem.Code == wire.CodeUnknownOutcome:
		return withHint(err, "The command may have been carried out. To find out, run: %s", a.suggest("show", kind, key))
	}
	return err
}
