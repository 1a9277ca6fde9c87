package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

// whenFlags is a fire time.
type whenFlags struct {
	times cmdline.Times
	at    string
	after cmdline.Duration
}

func (f *whenFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.at, "at", "", "the fire `time`, such as 2027-03-25T14:30:00Z")
	cmd.Flags().Var(&f.after, "after", "the fire time as a delay, such as 90s, 1h30m or 7d")
	f.times.AddTo(cmd)
}

func (f *whenFlags) when() (at time.Time, after *wire.Duration, err error) {
	if (f.at == "") == (f.after.Value == nil) {
		return at, nil, exit.Usagef("give one of --at and --after, such as --after 30m")
	}
	at, err = f.times.Read("at", f.at)
	return at, f.after.Value, err
}

// firstGiven returns the first of the named flags that is on the command line, or else nothing.
func firstGiven(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

// takes checks that a command has exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == len(names):
			return nil
		case len(names) == 0:
			return fmt.Errorf("%s takes no arguments", cmd.Name())
		}
		return fmt.Errorf("%s takes %s, but got %s",
			cmd.Name(), strings.Join(names, " and "), phrase.Count(len(args), "argument"))
	}
}
