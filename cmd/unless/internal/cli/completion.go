package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const completionTimeout = 5 * time.Second

// addCompletionCommand adds cobra's own, which would answer an unknown shell with its help and exit code 0.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(*cobra.Command, []string) error {
			return exit.Usagef("completion takes one of bash, fish, powershell, zsh")
		}
	}
}

// completeKindAndKey completes the arguments KIND KEY from the server.
func (a *app) completeKindAndKey(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeKind(cmd, args, typed)
	}
	return a.complete(cmd, typed, func(ctx context.Context) (keys []string) {
		page, _ := client.Get[wire.Page](ctx, a.client, "v1/actions", client.Query("kind", args[0], "key_prefix", typed))
		for _, listed := range page.Actions {
			keys = append(keys, listed.Key)
		}
		return keys
	})
}

func (a *app) completeKind(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.complete(cmd, typed, func(ctx context.Context) (kinds []string) {
		stats, _ := client.Get[wire.Stats](ctx, a.client, "v1/stats", nil)
		for _, kind := range stats.Kinds {
			kinds = append(kinds, kind.Kind)
		}
		return kinds
	})
}

// complete offers nothing when the server is away, as a shell has nowhere to show an error.
func (a *app) complete(
	cmd *cobra.Command, typed string, fetch func(context.Context) []string,
) ([]string, cobra.ShellCompDirective) {
	if a.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	// Completion scripts expand what they are offered, so only words that need no quotes are.
	words := slices.DeleteFunc(fetch(ctx), func(word string) bool {
		return !strings.HasPrefix(word, typed) || terminal.Word(word) != word
	})
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}
