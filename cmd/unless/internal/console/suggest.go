package console

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/unless/unless/cmd/unless/internal/terminal"
)

// Suggest returns a command that can be pasted into a shell. The command may have flags, whose values are quoted already.
func (c *Console) Suggest(command string, args ...string) string {
	name, flags, _ := strings.Cut(command+c.ServerFlag(), " ")
	words := []string{"unless", name, terminal.Words(args), flags}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = []string{"unless", name, flags, "--", terminal.Words(args)}
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

// ServerFlag also names a server that came from the environment. The variable may have been set
// for one command alone, and the next would then act on another server.
func (c *Console) ServerFlag() string {
	if server := cmp.Or(c.Server, os.Getenv("UNLESS_SERVER")); server != "" {
		return " --server " + terminal.Word(server)
	}
	return ""
}
