// Package cmdline has the kinds of flag that several commands share.
package cmdline

import (
	"github.com/spf13/cobra"
)

// Complete gives a flag its completion.
func Complete(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	// It fails only for a flag that does not exist, or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, complete)
}
