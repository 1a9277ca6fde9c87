package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
)

const (
	// matched stands in for the outcome in a dry run.
	matched action.Outcome = "matched"
	// These stand in for outcomes in text, and never in JSON.
	stopped   action.Outcome = "stopped"
	leftAlone action.Outcome = "left"
)

const filterFlags = "--kind, --state, --key-prefix, --tag, --tenant, --due-from, --due-to and --error"

// bulk picks the actions of a retry or a cancel that names no key.
type bulk struct {
	filter
	dryRun bool
}

func (a *app) addBulkFlags(cmd *cobra.Command, b *bulk, states []action.State) {
	a.addFilterFlags(cmd, &b.filter, states)
	allowTenantWithKey(cmd)
	b.addErrorFlag(cmd)
	cmd.Flags().BoolVar(&b.dryRun, "dry-run", false, "list the actions that match, and change nothing")
}

// checkArguments takes KIND KEY, or else filters. A forgotten key never means "all of the kind".
func (b *bulk) checkArguments(singleFlags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		filters := b.query()
		if len(args) == 2 {
			filters.Del("tenant")
		}
		filtered := len(filters) > 0
		switch {
		case len(args) > 2, len(args) < 2 && !filtered:
			return fmt.Errorf("%s takes KIND and KEY, or else at least one of %s", cmd.Name(), filterFlags)
		case len(args) == 2 && (filtered || b.dryRun):
			return errors.New("--dry-run, --kind, --state, --key-prefix, --tag, --due-from, --due-to and --error " +
				"are for many actions, so they cannot go with a KEY")
		case len(args) == 2:
			return nil
		}
		if name := firstGiven(cmd, singleFlags...); name != "" {
			return fmt.Errorf("--%s needs KIND and KEY", name)
		}
		return b.takeKindOfMany(args)
	}
}

// takeKindOfMany refuses KIND with --tenant and no KEY, which is what a command on one key comes to if its
// variable is unset.
func (b *bulk) takeKindOfMany(args []string) error {
	if len(args) == 1 && b.tenant != "" {
		return errors.New("the KEY is missing; for all of the tenant's keys of a kind, give the kind with --kind")
	}
	return b.takeKind(args)
}
