package cmdline

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// CheckRepeats refuses two values for a flag that takes one, since the parser would keep only the last.
func CheckRepeats(cmd *cobra.Command, line []string) error {
	again := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	again.AddFlagSet(cmd.Flags())
	given := map[string]string{}
	return again.ParseAll(line, func(flag *pflag.Flag, value string) error {
		first, seen := given[flag.Name]
		if seen && first != value && !addsUp(flag) {
			return fmt.Errorf("--%s may be given only once, but has two values", flag.Name)
		}
		given[flag.Name] = value
		return nil
	})
}

// addsUp reports whether every value of a repeated flag counts.
func addsUp(flag *pflag.Flag) bool {
	switch flag.Value.(type) {
	case pflag.SliceValue, interface{ addsUp() }:
		return true
	}
	return false
}
