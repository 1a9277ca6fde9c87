package serve

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/exit"
)

const secretVariable = "UNLESS_CLUSTER_SECRET"

// peerFlags make the embedded broker a node of a cluster.
type peerFlags struct {
	addresses  []string
	listen     string
	secretFile string
	secret     string
}

func (f *peerFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.addresses, "peers", nil,
		"make a cluster of the three nodes at these `addresses`, as host:port with commas between, in one order on all")
	flags.StringVar(&f.listen, "peer-listen", "", "the `host:port` on which this node listens for its peers")
	flags.StringVar(&f.secretFile, "cluster-secret-file", "",
		"a `file` with the secret that the nodes share, in place of $"+secretVariable)
	cmd.MarkFlagsRequiredTogether("peers", "peer-listen")
}

// load reads the secret. Package embedded checks the rest.
func (f *peerFlags) load() error {
	clustered := len(f.addresses) > 0
	f.secret = os.Getenv(secretVariable)
	switch {
	case !clustered && f.secretFile != "":
		return exit.Usagef("--cluster-secret-file needs --peers")
	case !clustered:
		return nil
	case f.secret != "" && f.secretFile != "":
		return exit.Usagef("keep only one of --cluster-secret-file and %s", secretVariable)
	case f.secret == "" && f.secretFile == "":
		return exit.WithHint(errors.New("a cluster needs a secret, so that only its own nodes can join"),
			"Make one with: openssl rand -hex 32. Give it to every node in %s, or with --cluster-secret-file.", secretVariable)
	case f.secret != "":
		return nil
	}
	content, err := os.ReadFile(f.secretFile)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// The path is left out, in case the secret was given in its place.
		return fmt.Errorf("--cluster-secret-file cannot be read: %w", failed.Err)
	}
	f.secret = strings.TrimPrefix(string(content), "\uFEFF")
	return err
}
