package cli

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// filter picks actions from the server's index.
type filter struct {
	kind, keyPrefix string
	tag, tenant     string
	errorID         string
	dueFrom, dueTo  string
	states          []action.State
	times           cmdline.Times
}

func (a *app) addFilterFlags(cmd *cobra.Command, f *filter, states []action.State) {
	cmd.Flags().StringVar(&f.kind, "kind", "", "only actions of this kind")
	cmd.Flags().StringVar(&f.keyPrefix, "key-prefix", "", "only actions whose key begins with this")
	f.addLabelFlags(cmd, "only actions")
	f.addDueFlags(cmd)
	cmdline.AddChoices(cmd, &f.states, "state", "only actions in these states", states...)
	cmdline.Complete(cmd, "kind", a.completeKind)
}

func (f *filter) addLabelFlags(cmd *cobra.Command, subject string) {
	cmd.Flags().StringVar(&f.tag, "tag", "", subject+" with this tag")
	cmd.Flags().StringVar(&f.tenant, "tenant", "", subject+" of this tenant")
}

func (f *filter) addErrorFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.errorID, "error", "", "only the actions of the group with this `id` in \"unless errors\"")
}

// withErrorStates gives --error the states that its group counts, unless --state names some.
func (f filter) withErrorStates() filter {
	if f.errorID != "" && len(f.states) == 0 {
		f.states = failingStates()
	}
	return f
}

// flags writes the filter as it is given on a command line.
func (f filter) flags() string {
	var args []string
	values := f.query()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		args = append(args, "--"+strings.ReplaceAll(name, "_", "-"), values.Get(name))
	}
	return terminal.Words(args)
}

// kindAmong takes at most so many arguments, of which the first is the kind.
func (f *filter) kindAmong(most int) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.MaximumNArgs(most), func(_ *cobra.Command, args []string) error {
		return f.takeKind(args)
	})
}

// takeKind takes a first argument as --kind.
func (f *filter) takeKind(args []string) error {
	if len(args) == 0 {
		return nil
	}
	if f.kind != "" {
		return errors.New("give the kind once: as an argument, or with --kind")
	}
	f.kind = args[0]
	return nil
}

// isSelector reports whether an operation can take the whole filter: a tag or a tenant, and perhaps a kind.
func (f filter) isSelector() bool {
	return (f.tag == "") != (f.tenant == "") && f.keyPrefix == "" && f.errorID == "" && len(f.states) == 0 &&
		f.dueFrom == "" && f.dueTo == ""
}

func (f filter) query() url.Values {
	values := f.queryOfAnyState()
	if len(f.states) > 0 {
		values.Set("state", strings.Join(cmdline.Words(f.states), ","))
	}
	return values
}

func (f filter) queryOfAnyState() url.Values {
	return wire.Filter{
		Kind: f.kind, KeyPrefix: f.keyPrefix, Tag: f.tag, Tenant: f.tenant, Error: f.errorID, DueFrom: f.dueFrom, DueTo: f.dueTo,
	}.Query()
}
