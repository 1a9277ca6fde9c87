package testkit

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/embedded"
)

// ClusterSecret is the secret of the clusters that tests start.
const ClusterSecret = "a secret for tests, which is long enough"

// Peers must know each other's ports before they listen. These lie below the ports that the system hands out
// by itself, so no connection takes one in the meantime.
const (
	firstPeerPort = 10000
	peerPorts     = 10000
)

var (
	peerPortOffset = rand.N(peerPorts)
	peerPortsTaken atomic.Int32
)

// Peers returns three free addresses on loopback.
func Peers(t testing.TB) (peers []string) {
	t.Helper()
	for range peerPorts {
		port := firstPeerPort + (peerPortOffset+int(peerPortsTaken.Add(1)))%peerPorts
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		if err != nil {
			continue
		}
		Check(t, listener.Close())
		if peers = append(peers, address); len(peers) == 3 {
			return peers
		}
	}
	t.Fatal("there are no three free ports")
	return nil
}

// NodeConfigs returns the settings of a new cluster's three nodes.
func NodeConfigs(t testing.TB) (configs []embedded.Config) {
	t.Helper()
	peers := Peers(t)
	for _, own := range peers {
		configs = append(configs, embedded.Config{Dir: t.TempDir(), Peers: peers, PeerListen: own, ClusterSecret: ClusterSecret})
	}
	return configs
}

// Nodes starts nodes of an embedded cluster all at once. They are closed when the test ends.
func Nodes(t testing.TB, configs ...embedded.Config) []*embedded.Broker {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	nodes := make([]*embedded.Broker, len(configs))
	var starting errgroup.Group
	for i, config := range configs {
		config.Logger = cmp.Or(config.Logger, Logger(t))
		starting.Go(func() (err error) {
			if nodes[i], err = embedded.Start(ctx, config); err == nil {
				t.Cleanup(func() { Check(t, nodes[i].Close()) })
			}
			return err
		})
	}
	Check(t, starting.Wait())
	return nodes
}
