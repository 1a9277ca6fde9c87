package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/unless/unless/cmd/unless/internal/console"
)

// Scripts depend on these as programs do on api.txt, so a line of flags.txt is never removed or changed.
func TestCommandsAndFlagsAreAsListed(t *testing.T) {
	var actual []string
	root := (&app{Console: &console.Console{}}).rootCommand()
	for _, cmd := range withSubcommands(root) {
		actual = append(actual, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			actual = append(actual, strings.TrimSpace(fmt.Sprintf("%s --%s %s %s", cmd.CommandPath(), flag.Name, flag.Value.Type(), flag.DefValue)))
		})
	}
	text, err := os.ReadFile("../../flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n")
	for _, line := range promised {
		if !slices.Contains(actual, line) {
			t.Errorf("removed or changed, which breaks users' scripts: %s", line)
		}
	}
	for _, line := range actual {
		if !slices.Contains(promised, line) {
			t.Errorf("not in flags.txt: %s", line)
		}
	}
}

func withSubcommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, withSubcommands(sub)...)
	}
	return all
}
