//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
)

const (
	nodeCount = 3
	// lookPatience bounds one question to a cluster that may be in trouble.
	lookPatience = time.Second
	lookAgain    = 200 * time.Millisecond
	// catchUpPatience outlasts the second election that a returning node may cause.
	catchUpPatience = 12 * time.Second
)

const nodeConfig = `server_name: %s
listen: %q
jetstream { store_dir: %q }
cluster {
  name: faults
  listen: %q
  advertise: %q
  no_advertise: true
  routes: [%s]
}
`

// cluster is the brokers of a run: three `unless serve --peers`, three nats-servers, or one that is embedded.
type cluster struct {
	nodes []*node
	// js goes round the proxies. It only looks.
	js    jetstream.JetStream
	names broker.Namespace
	// router is set if the nodes have machines.
	router *router
}

type node struct {
	*process
	// clientAddr is in the test's own network, and is never broken.
	clientAddr, dataDir string
	// Only a node of `unless serve --peers` has a machine.
	*machine
	// Only a nats-server has these. routes carry all traffic between it and the others.
	routeAddr string
	routes    proxies
}

type proxies []*faultproxy.Proxy

func (ps proxies) each(do func(*faultproxy.Proxy)) {
	for _, p := range ps {
		do(p)
	}
}

// uplink is one process's way to the cluster: a proxy for each node.
type uplink struct {
	owner string
	proxies
	// reconnect has the owner drop its connection, as a service does to renew its credentials. Only clients have it.
	reconnect func()
}

func (u uplink) urls() string {
	var urls []string
	u.each(func(p *faultproxy.Proxy) { urls = append(urls, p.Addr()) })
	return strings.Join(urls, ",")
}

func startProxy(t *testing.T, target string) *faultproxy.Proxy {
	proxy := testkit.Must(faultproxy.Start(target))(t)
	t.Cleanup(proxy.Close)
	return proxy
}

// newProxy leads to an address on the node's machine.
func (n *node) newProxy(t *testing.T, target string) *faultproxy.Proxy {
	proxy := testkit.Must(faultproxy.StartWith(func() (net.Conn, error) { return n.machine.network.dial(target) }))(t)
	t.Cleanup(proxy.Close)
	return proxy
}

// startNATS starts three plain nats-servers, such as a user may bring.
func startNATS(t *testing.T, dir string) *cluster {
	binary := build(t, "github.com/nats-io/nats-server/v2")
	c := &cluster{names: broker.Namespace{Name: namespace}}
	for addrs := range slices.Chunk(freeAddrs(t, 2*nodeCount), 2) {
		c.nodes = append(c.nodes, &node{clientAddr: addrs[0], routeAddr: addrs[1]})
	}
	// Nodes tell each other where they listen. They name this dead end, so that no route avoids its proxy.
	deadEnd := startProxy(t, c.nodes[0].routeAddr)
	deadEnd.Refuse()

	for i, n := range c.nodes {
		var routes []string
		for _, other := range c.nodes {
			if other != n {
				proxy := startProxy(t, other.routeAddr)
				n.routes, other.routes = append(n.routes, proxy), append(other.routes, proxy)
				routes = append(routes, fmt.Sprintf("%q", "nats://"+proxy.Addr()))
			}
		}
		name := fmt.Sprint("node-", i)
		config := filepath.Join(dir, name+".conf")
		n.dataDir = filepath.Join(dir, name)
		testkit.Check(t, os.WriteFile(config, fmt.Appendf(nil, nodeConfig,
			name, n.clientAddr, n.dataDir, n.routeAddr, deadEnd.Addr(), strings.Join(routes, ", ")), 0o600))
		n.process = startProcess(t, dir, name, func() *exec.Cmd { return exec.Command(binary, "-c", config) })
	}
	c.observe(t)
	return c
}

func (c *cluster) observe(t *testing.T) {
	c.js = testkit.Must(connect("observer", c.urls()))(t)
	t.Cleanup(c.js.Conn().Close)
}

// urls go round the proxies.
func (c *cluster) urls() string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, n.clientAddr)
	}
	return strings.Join(urls, ",")
}

// kill ends every node at the same moment, so that none is left to correct what another recovers.
func (c *cluster) kill() {
	var killing sync.WaitGroup
	for _, n := range c.nodes {
		killing.Go(n.kill)
	}
	killing.Wait()
}

func (c *cluster) stop() {
	var stopping sync.WaitGroup
	for _, n := range c.nodes {
		stopping.Go(n.stop)
	}
	stopping.Wait()
}

func (c *cluster) start() {
	for _, n := range c.nodes {
		n.start()
	}
}

// freeAddrs picks ports below those that the kernel hands out, so that they stay free while a node is down.
func freeAddrs(t *testing.T, count int) (addrs []string) {
	for range 100 * count {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20_000+rand.N(10_000)))
		if err != nil {
			continue
		}
		defer listener.Close()
		if addrs = append(addrs, listener.Addr().String()); len(addrs) == count {
			return addrs
		}
	}
	t.Fatal("too few ports are free between 20000 and 30000")
	return nil
}

func connect(name, urls string) (jetstream.JetStream, error) {
	conn, err := nats.Connect(urls, nats.Name(name), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// The addresses that a node tells of are those of its own network.
		nats.IgnoreDiscoveredServers())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

func (c *cluster) newUplink(t *testing.T, owner string) uplink {
	u := uplink{owner: owner}
	for _, n := range c.nodes {
		if n.machine != nil {
			u.proxies = append(u.proxies, n.newProxy(t, brokerListen))
		} else {
			u.proxies = append(u.proxies, startProxy(t, n.clientAddr))
		}
	}
	return u
}

func (c *cluster) streams() []string {
	names := []string{
		c.names.StreamName("DUE"), c.names.StreamName("TIMERS"), c.names.StreamName("LABELS"),
		"KV_" + c.names.StreamName("CONTROL"), "KV_" + c.names.StreamName("CHECKPOINTS"),
	}
	for shard := range shards {
		names = append(names, c.names.StreamName(fmt.Sprint("LOG_", shard)))
	}
	return names
}

// persist asks until it has an answer, or its patience is at an end.
func persist[T any](ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	return persistFor(ctx, lookPatience, ask)
}

func persistFor[T any](ctx context.Context, eachTry time.Duration, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*testkit.Patience)
	defer cancel()
	for {
		brief, cancel := context.WithTimeout(ctx, eachTry)
		answer, err := ask(brief)
		cancel()
		if err == nil || retry.Pause(ctx, lookAgain) != nil {
			return answer, err
		}
	}
}

// leader waits for a stream to have one, and with whole also for both followers to catch up.
func (c *cluster) leader(ctx context.Context, name string, whole bool) (*node, error) {
	return persist(ctx, func(ctx context.Context) (*node, error) {
		stream, err := c.js.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", name, err)
		}
		if len(c.nodes) == 1 {
			return c.nodes[0], nil
		}
		group := stream.CachedInfo().Cluster
		if group == nil || whole && (len(group.Replicas) != nodeCount-1 ||
			slices.ContainsFunc(group.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })) {
			return nil, fmt.Errorf("stream %s lacks two followers that are up to date", name)
		}
		for _, n := range c.nodes {
			if n.name == group.Leader {
				return n, nil
			}
		}
		return nil, fmt.Errorf("stream %s has no leader", name)
	})
}

func (c *cluster) awaitLeaders(ctx context.Context, whole bool) error {
	for _, name := range c.streams() {
		if _, err := c.leader(ctx, name, whole); err != nil {
			return fmt.Errorf("the cluster did not recover: %w", err)
		}
	}
	return nil
}

// awaitRecovery waits until every `unless serve` is ready. Of other brokers it insists only on leaders. While
// writes go on, a follower that was cut off can take a minute to catch up, and the other two nodes do not need it.
func (c *cluster) awaitRecovery(ctx context.Context) error {
	if c.router != nil {
		if err := c.awaitReady(ctx); err != nil {
			return err
		}
		return c.awaitLeaders(ctx, false)
	}
	brief, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	if c.awaitLeaders(brief, true) == nil {
		return nil
	}
	return c.awaitLeaders(ctx, false)
}
