package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
)

// priorityFlag leaves its value nil unless it is given, so that the kind's default applies.
type priorityFlag struct{ value **action.Priority }

func (f priorityFlag) Type() string { return "choice" }

func (f priorityFlag) String() string {
	if *f.value == nil {
		return ""
	}
	return (*f.value).String()
}

func (f priorityFlag) Set(text string) error {
	*f.value = new(action.Priority)
	if (*f.value).UnmarshalText([]byte(text)) != nil {
		return errors.New("must be one of high, normal, low")
	}
	return nil
}

func addPriorityFlag(cmd *cobra.Command, into **action.Priority) {
	cmd.Flags().Var(priorityFlag{into}, "priority",
		"which due actions start first (default the kind's, or normal): high, normal, low")
	names := []string{"high", "normal", "low"}
	cmdline.Complete(cmd, "priority", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func priorityRows(priority action.Priority) [][]string {
	if priority == action.PriorityNormal {
		return nil
	}
	return [][]string{{"", "priority", priority.String()}}
}
