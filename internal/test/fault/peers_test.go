//go:build fault && linux

package fault

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/test/testdisk"
	"github.com/unless/unless/internal/test/testkit"
)

// Each machine has a network of its own, so all use the same ports.
const (
	peerPort     = ":7421"
	brokerListen = "127.0.0.1:4222"
	httpListen   = "127.0.0.1:7420"
)

// diskBytes bounds what a run takes of the real disk, however long it is.
const diskBytes = 4 << 30

const kindsConfig = `[kinds.` + pulledKind + `]
pull = true
max_attempts = "unlimited"
min_backoff = "100ms"
max_backoff = "1s"
`

// machine is what an `unless serve --peers` runs on.
type machine struct {
	network network
	// cable is the router's interface that leads to ip.
	ip, cable string
	disk      *testdisk.Disk
	// httpAddr leads to the node's API from the test's own network, and is never broken.
	httpAddr string
}

// startPeers starts three `unless serve --peers`, as an operator would, and waits until they are ready.
func startPeers(t *testing.T, dir string) *cluster {
	c := &cluster{names: broker.Namespace{Name: namespace}}
	var peers []string
	for number := 1; number <= nodeCount; number++ {
		m := &machine{ip: fmt.Sprint("192.0.2.", number), cable: fmt.Sprint("cable", number)}
		// Without barriers a sync ends in the image, which is all that a cut spares. With them,
		// the three machines would queue for the one real disk.
		m.disk = testdisk.New(t, "ext4", diskBytes, "nobarrier")
		m.network = newNetwork(t)
		keepDisk(t, m.disk, filepath.Join(dir, fmt.Sprintf("node-%d.img", number)))
		c.nodes = append(c.nodes, &node{machine: m, dataDir: filepath.Join(m.disk.Root, "data")})
		peers = append(peers, m.ip+peerPort)
	}
	c.router = newRouter(t)

	binary := build(t, "github.com/unless/unless/cmd/unless")
	config := filepath.Join(dir, "unless.toml")
	testkit.Check(t, os.WriteFile(config, []byte(kindsConfig), 0o600))
	secret := rand.Text() + rand.Text()
	for i, n := range c.nodes {
		c.router.plugIn(n.machine)
		n.clientAddr = n.newProxy(t, brokerListen).Addr()
		n.httpAddr = n.newProxy(t, httpListen).Addr()
		n.process = startProcessIn(t, &n.machine.network, dir, fmt.Sprint("node-", i+1), func() *exec.Cmd {
			cmd := exec.Command(binary, "serve", "--data", n.dataDir, "--config", config,
				"--peer-listen", "0.0.0.0"+peerPort, "--peers", strings.Join(peers, ","),
				"--listen", httpListen, "--broker-listen", brokerListen, "--namespace", namespace,
				"--shards", fmt.Sprint(shards), "--lease", lease.String(), "--retention", retention.String())
			cmd.Env = append(os.Environ(), "UNLESS_CLUSTER_SECRET="+secret)
			return cmd
		})
	}
	testkit.Check(t, c.awaitReady(t.Context()))
	c.observe(t)
	return c
}

// keepDisk moves the image to the other evidence, if that is kept.
func keepDisk(t *testing.T, disk *testdisk.Disk, path string) {
	t.Cleanup(func() {
		if keepsEvidence(t) {
			testkit.Check(t, disk.Unmount())
			testkit.Check(t, os.Rename(disk.Image, path))
		}
	})
}

func (c *cluster) awaitReady(ctx context.Context) error {
	for _, n := range c.nodes {
		if err := n.awaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) awaitReady(ctx context.Context) error {
	var cause string
	// A node may take some seconds to find the cause.
	_, err := persistFor(ctx, 5*lookPatience, func(ctx context.Context) (struct{}, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.httpAddr+"/readyz", nil)
		if err != nil {
			return struct{}{}, err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return struct{}{}, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			cause = strings.TrimSpace(string(body))
			err = fmt.Errorf("status %d", response.StatusCode)
		}
		return struct{}{}, err
	})
	if err != nil {
		return fmt.Errorf("%s did not get ready: %w; it last said %q", n.name, err, cause)
	}
	return nil
}
