package embedded

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	clusterSize = 3
	// clusterName tells a scheduler that an acknowledged write is on disk.
	clusterName    = "unless-embedded"
	shortestSecret = 32

	// A connection to a peer that misses so many pings is made anew. TCP alone would take minutes to try again
	// after a partition.
	peerPingEvery = 2 * time.Second
	peerPingsLost = 5
	// peerHandshakeSeconds allows for a node that is busy recovering.
	peerHandshakeSeconds = 10

	lookForLeaderEvery = 50 * time.Millisecond
	lookAtPeersEvery   = time.Second
	reportMissingEvery = 30 * time.Second
)

// node is this broker's part in a cluster. The clustering is nats-server's own.
type node struct {
	peers    []string
	position int
	secure   *tls.Config
	logger   *slog.Logger

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

func (c Config) isClustered() bool { return len(c.Peers) > 0 }

func (c Config) checkCluster() error {
	switch {
	case !c.isClustered() && c.PeerListen != "":
		return errors.New("an address for peers is given, but no peers")
	case !c.isClustered():
		return nil
	case len(c.Peers) != clusterSize:
		return fmt.Errorf("a cluster has %d peers, counting this node, and not %d", clusterSize, len(c.Peers))
	case len(c.ClusterSecret) < shortestSecret:
		return fmt.Errorf("a cluster needs a secret of at least %d characters, which is the same on every node", shortestSecret)
	case c.Sync == SyncInterval:
		return errors.New("a cluster always syncs before it answers, so sync cannot be interval")
	}
	if _, port, ok := splitAddress(c.PeerListen); !ok || port == 0 {
		return fmt.Errorf("the address on which to listen for peers must be host:port, not %q", c.PeerListen)
	}
	for position, peer := range c.Peers {
		if host, port, ok := splitAddress(peer); !ok || host == "" || port == 0 {
			return fmt.Errorf("each peer must be host:port, not %q", peer)
		}
		if slices.Index(c.Peers, peer) != position {
			return fmt.Errorf("the peer %s is listed twice", peer)
		}
	}
	return nil
}

// newNode waits until it knows which of the peers this is. A folder with data remembers that.
func newNode(ctx context.Context, config Config, folder *folder, logger *slog.Logger) (*node, error) {
	name, err := folder.nodeName()
	if err != nil {
		return nil, err
	}
	n := &node{peers: config.Peers, logger: logger, stopWatching: func() {}}
	for n.position < clusterSize && n.name() != name {
		n.position++
	}
	if n.position == clusterSize {
		if n.position, err = findPosition(ctx, config, logger); err != nil {
			return nil, err
		}
		if err := folder.becomeNode(n.name()); err != nil {
			return nil, err
		}
	}
	n.secure, err = peerTLS(config.ClusterSecret, n.name())
	return n, err
}

func (n *node) name() string { return nodeName(n.position) }

func (n *node) configure(options *server.Options, peerListen string) {
	host, port, _ := splitAddress(peerListen)
	options.ServerName = n.name()
	options.Cluster = server.ClusterOpts{
		Name: clusterName, Host: host, Port: port, Advertise: n.peers[n.position],
		// A client's port is for its own machine, so it must not learn of the others'.
		NoAdvertise: true,
		TLSConfig:   n.secure, TLSTimeout: peerHandshakeSeconds,
		PingInterval: peerPingEvery, MaxPingsOut: peerPingsLost,
	}
	// The node's own address is among them, because the server takes their number for the size of a new cluster.
	for _, peer := range n.peers {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	if options.DontListen {
		// The server takes no peers until it has a port for clients. This one has a password that no other process knows.
		options.DontListen = false
		options.Host, options.Port = "127.0.0.1", server.RANDOM_PORT
		options.Authorization = rand.Text()
	}
}

// watch says whom the node waits for, and calls each round, until the node is closed.
func (n *node) watch(ctx context.Context, srv *server.Server, eachRound func()) {
	ctx, n.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	n.tune(ctx, srv, hurryRejoins, "after a partition, this node may take minutes to catch up")
	n.tune(ctx, srv, keepBlocksSmall, "this node keeps large blocks, so erases and reads of idle keys are slower")
	n.watching.Go(func() {
		var reported []string
		var reportedAt time.Time
		for pause(ctx, lookAtPeersEvery) == nil {
			eachRound()
			missing := n.missingPeers(srv)
			overdue := len(missing) > 0 && time.Since(reportedAt) > reportMissingEvery
			if overdue || reportedAt.IsZero() || !slices.Equal(missing, reported) {
				n.report(ctx, missing)
				reported, reportedAt = missing, time.Now()
			}
		}
	})
}

// tune runs a loop that reaches into the server. If the server is not as that expects, it warns of what is lost.
func (n *node) tune(ctx context.Context, srv *server.Server, loop func(context.Context, *server.Server) error, loss string) {
	n.watching.Go(func() {
		err := checkServer(server.VERSION)
		if err == nil {
			err = loop(ctx, srv)
		}
		if err != nil {
			n.logger.WarnContext(ctx, loss, "cause", err)
		}
	})
}

func keepBlocksSmall(ctx context.Context, srv *server.Server) error {
	for pause(ctx, lookAtPeersEvery) == nil {
		if err := shrinkOwnBlocks(srv.GlobalAccount()); err != nil {
			return err
		}
	}
	return nil
}

// missingPeers returns the addresses of the other nodes to which there is no connection.
func (n *node) missingPeers(srv *server.Server) (missing []string) {
	connected := map[string]bool{n.name(): true}
	if routes, err := srv.Routez(nil); err == nil {
		for _, route := range routes.Routes {
			connected[route.RemoteName] = true
		}
	}
	for position, peer := range n.peers {
		if !connected[nodeName(position)] {
			missing = append(missing, peer)
		}
	}
	return missing
}

func (n *node) report(ctx context.Context, missing []string) {
	if len(missing) == 0 {
		n.logger.InfoContext(ctx, "connected to all peers", "node", n.name())
		n.checkList(ctx)
		return
	}
	greetings := greetAll(ctx, missing, n.secure)
	if ctx.Err() == nil {
		n.logger.WarnContext(ctx, "waiting for peers", "node", n.name(), "missing", describeGreetings(missing, greetings))
	}
}

// checkList finds a mistake that does no harm yet, because the other nodes have called this one.
func (n *node) checkList(ctx context.Context) {
	for position, g := range greetAll(ctx, n.peers, n.secure) {
		if g.name != nodeName(position) && ctx.Err() == nil {
			n.logger.WarnContext(ctx, "an address among the peers does not lead to its node; check the list, its order, and where each node listens",
				"address", n.peers[position], "expected", nodeName(position), "found", g.String())
		}
	}
}

// awaitLeader returns once the node knows the cluster's streams. A new cluster must also have met all its nodes,
// since it could not place three copies before that.
func (n *node) awaitLeader(ctx context.Context, srv *server.Server, log *serverLog) error {
	for {
		health := srv.Healthz(&server.HealthzOptions{JSMetaOnly: true})
		missing := n.missingPeers(srv)
		isNew := srv.GlobalAccount().JetStreamUsage().Streams == 0
		if health.Error == "" && (len(missing) == 0 || !isNew) {
			return nil
		}
		if err := log.failure(); err != nil {
			return err
		}
		if err := pause(ctx, lookForLeaderEvery); err != nil && len(missing) > 0 {
			return fmt.Errorf("waiting for the peers %s: %w", strings.Join(missing, " and "), err)
		} else if err != nil {
			return fmt.Errorf("waiting for the cluster (%s): %w", health.Error, err)
		}
	}
}

func (n *node) close() {
	n.stopWatching()
	n.watching.Wait()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
