// Package demotest runs an example as a user does: as a process, with flags.
package demotest

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

const asExample = "UNLESS_TEST_AS_EXAMPLE"

// Main is an example's TestMain. It makes the test binary the example when [Command] starts it.
func Main(m *testing.M, main func()) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	testkit.Main(m)
}

// Command returns the example with these arguments, not yet started.
func Command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, testkit.Must(os.Executable())(t), args...)
	cmd.Env = append(os.Environ(), asExample+"=1")
	return cmd
}

// Run fails the test unless the example exits with 0 and prints each of the wanted texts.
func Run(t *testing.T, args []string, want ...string) {
	t.Helper()
	output, err := Command(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, text := range want {
		if !strings.Contains(string(output), text) {
			t.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
}

// RunBothWays is [Run] on the embedded broker and with -nats, side by side.
func RunBothWays(t *testing.T, args []string, want ...string) {
	// An example mostly waits, so these do not take turns as t.Parallel would have them.
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() { t.Run("embedded", func(t *testing.T) { Run(t, args, want...) }) })
	t.Run("nats", func(t *testing.T) {
		server := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
		Run(t, append([]string{"-nats", server.URL()}, args...), want...)
		account := testkit.Must(server.JetStream().AccountInfo(t.Context()))(t)
		if account.API.Total < 10 || account.Streams != 0 {
			t.Errorf("the server got %d requests and is left with %d streams; want many and none", account.API.Total, account.Streams)
		}
	})
}
