package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"
)

const changedSince = "Nothing was changed, as the action has another version now."

var errNoVersion = errors.New(`give the version that "unless show" prints`)

// addIfVersionFlag refuses an empty value or 0, which an unset variable in a script would give.
func addIfVersionFlag(cmd *cobra.Command, into **int64) {
	cmd.Flags().Func("if-version", "change the action only if it still has this `VERSION`", func(text string) error {
		version, err := strconv.ParseInt(text, 10, 64)
		if err != nil || version < 1 {
			return errNoVersion
		}
		*into = &version
		return nil
	})
}
