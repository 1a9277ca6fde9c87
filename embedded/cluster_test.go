package embedded_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// startInBackground starts a node that may never find its cluster. The function gives up, and returns why it waited.
func startInBackground(t *testing.T, config embedded.Config) (log *logbook, giveUp func() error) {
	log = &logbook{}
	config.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(log, t.Output()), nil))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		broker, err := embedded.Start(ctx, config)
		if err == nil {
			_ = broker.Close()
		}
		ended <- err
	}()
	return log, func() error {
		cancel()
		return <-ended
	}
}

func awaitLine(t *testing.T, log *logbook, text string) {
	t.Helper()
	testkit.Eventually(t, "the log says "+text, func() bool { return strings.Contains(log.String(), text) })
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func TestOnlyANodeWithTheSecretAndTheSameListJoins(t *testing.T) {
	configs := testkit.NodeConfigs(t)
	configs[1].MaxBytes = 100 << 20
	configs[2].ClusterSecret += "\r\n" // As it comes from a file.
	nodes := testkit.Nodes(t, configs...)
	js := nodes[0].JetStream()
	testkit.Eventually(t, "the smallest node's limit holds for all three copies", func() bool {
		account, err := js.AccountInfo(t.Context())
		return err == nil && account.Limits.MaxStore == 3*configs[1].MaxBytes
	})
	if nodes[0].URL() != "" {
		t.Errorf("a node has the URL %s", nodes[0].URL())
	}
	testkit.Eventually(t, "a stream has three copies", func() bool {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept", Replicas: 3})
		return err == nil
	})
	testkit.Eventually(t, "the third node has its copy", func() bool {
		_, err := os.Stat(configs[2].Dir + "/jetstream/$G/streams/kept")
		return err == nil
	})
	testkit.Check(t, nodes[2].Close())

	// A caller that does not check the node, and has no certificate, gets not one byte of the protocol.
	stranger := testkit.Must(tls.Dial("tcp", configs[0].PeerListen, &tls.Config{InsecureSkipVerify: true}))(t)
	defer stranger.Close()
	_, err := stranger.Read(make([]byte, 1))
	wantError(t, err, "certificate required")

	wrong := configs[2]
	wrong.Dir, wrong.ClusterSecret = t.TempDir(), strings.Repeat("x", 32)
	log, giveUp := startInBackground(t, wrong)
	awaitLine(t, log, configs[0].PeerListen+" (it has another cluster secret)")
	wantError(t, giveUp(), "waiting for the peers "+configs[0].PeerListen+" and "+configs[1].PeerListen)
	if streams, _ := os.ReadDir(wrong.Dir + "/jetstream/$G/streams"); len(streams) > 0 {
		t.Errorf("the node with the wrong secret was given %v", streams)
	}

	reversed := configs[2]
	reversed.Dir, reversed.Peers = t.TempDir(), slices.Clone(reversed.Peers)
	slices.Reverse(reversed.Peers)
	_, err = embedded.Start(t.Context(), reversed)
	wantError(t, err, "in the same order")

	_, err = embedded.Start(t.Context(), embedded.Config{Dir: configs[2].Dir})
	wantError(t, err, "needs its peers")

	// A node with data keeps its name, and the others call it, so the same list only gets a warning.
	log = &logbook{}
	reversed.Dir, reversed.Logger = configs[2].Dir, slog.New(slog.NewTextHandler(log, nil))
	testkit.Nodes(t, reversed)
	awaitLine(t, log, `expected=node-1 found="it answers as node-3"`)
}

func TestANodeSaysWhomItWaitsFor(t *testing.T) {
	config := testkit.NodeConfigs(t)[1]
	config.Peers[0] = "not..yet:6222" // The resolver refuses this name without asking anyone.
	log, giveUp := startInBackground(t, config)
	awaitLine(t, log, "not..yet:6222 (dial tcp: lookup not..yet")
	awaitLine(t, log, "node=node-2")
	wantError(t, giveUp(), "waiting for the peers not..yet:6222 and "+config.Peers[2])

	config.Dir, config.PeerListen = t.TempDir(), testkit.Peers(t)[0]
	log, giveUp = startInBackground(t, config)
	awaitLine(t, log, "to lead to this node")
	wantError(t, giveUp(), "leads to this node, which listens on "+config.PeerListen)
}

func TestAClusterThatWouldBeUnsafeIsRefused(t *testing.T) {
	single := testkit.NodeConfigs(t)[0].Dir
	alone := testkit.Broker(t, embedded.Config{Dir: single})
	testkit.Must(alone.JetStream().CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}))(t)
	testkit.Check(t, alone.Close())

	for cause, spoil := range map[string]func(*embedded.Config){
		"at least 32 characters":  func(c *embedded.Config) { c.ClusterSecret = "short" },
		"and not 2":               func(c *embedded.Config) { c.Peers = c.Peers[:2] },
		"but no peers":            func(c *embedded.Config) { c.Peers = nil },
		"listed twice":            func(c *embedded.Config) { c.Peers[2] = c.Peers[1] },
		`host:port, not "b"`:      func(c *embedded.Config) { c.Peers[1] = "b" },
		`host:port, not ""`:       func(c *embedded.Config) { c.PeerListen = "" },
		"cannot be interval":      func(c *embedded.Config) { c.Sync = embedded.SyncInterval },
		"data of a single broker": func(c *embedded.Config) { c.Dir = single },
		"both lead to this node": func(c *embedded.Config) {
			_, port, _ := net.SplitHostPort(c.PeerListen)
			c.Peers[1] = "localhost:" + port
		},
	} {
		config := testkit.NodeConfigs(t)[0]
		spoil(&config)
		_, err := embedded.Start(t.Context(), config)
		wantError(t, err, cause)
	}
}
