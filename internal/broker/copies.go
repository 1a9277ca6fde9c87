package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// silentAfter is several of a leader's heartbeats.
	silentAfter = 5 * time.Second
	// Under load, the slower follower always lacks the writes that are in flight. It is behind only beyond lagInFlight.
	lagInFlight = 64
)

// NodeState says how a node's copies stand.
type NodeState string

// The states, from good to bad.
const (
	NodeCurrent     NodeState = "current"
	NodeBehind      NodeState = "behind"
	NodeUnreachable NodeState = "unreachable"
)

// Cluster is how the copies of a namespace's log stand, as the shards' leaders see them.
type Cluster struct {
	// Nodes has those that keep a copy of any shard, by name.
	Nodes  []Node
	Shards []ShardCopies
	// Wanted is how many copies each shard should have.
	Wanted int
	// NewLeader says that a shard's leader may not have heard from its followers yet.
	NewLeader bool
}

// Node is a server of a cluster. Its state is that of its worst copy.
type Node struct {
	Name  string
	State NodeState
	// Leads counts the shards that it leads.
	Leads int
}

// ShardCopies counts the copies that a shard has, and those of them that are current.
type ShardCopies struct{ Copies, Current int }

// clusterOf returns nil for a broker that is no cluster.
func (s *Namespace) clusterOf(logs []*jetstream.StreamInfo) *Cluster {
	// A lone leaf node gives its own name as its cluster's.
	first := logs[0].Cluster
	if first == nil || first.Name == "" || first.Name == first.Leader && len(first.Replicas) == 0 {
		return nil
	}
	cluster := &Cluster{Wanted: cmp.Or(s.askedReplicas, clusterReplicas)}
	nodes := map[string]Node{}
	for _, log := range logs {
		group := cmp.Or(log.Cluster, &jetstream.ClusterInfo{})
		if group.LeaderSince != nil && log.TimeStamp.Sub(*group.LeaderSince) < silentAfter {
			cluster.NewLeader = true
		}
		leader := nodes[group.Leader]
		nodes[group.Leader] = Node{Name: group.Leader, State: worse(leader.State, NodeCurrent), Leads: leader.Leads + 1}
		shard := ShardCopies{Copies: log.Config.Replicas, Current: 1}
		for _, peer := range group.Replicas {
			name, state := peerName(peer), stateOf(peer)
			nodes[name] = Node{Name: name, State: worse(nodes[name].State, state), Leads: nodes[name].Leads}
			if state == NodeCurrent {
				shard.Current++
			}
		}
		cluster.Shards = append(cluster.Shards, shard)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		cluster.Nodes = append(cluster.Nodes, nodes[name])
	}
	return cluster
}

// peerName allows for a leader that has not met a peer since it started, and so knows only its id.
func peerName(peer *jetstream.PeerInfo) string {
	if strings.HasPrefix(peer.Name, "Server name unknown") {
		return "unknown (" + peer.Peer + ")"
	}
	return peer.Name
}

func stateOf(peer *jetstream.PeerInfo) NodeState {
	switch {
	case peer.Offline || peer.Active == 0 || peer.Active > silentAfter:
		return NodeUnreachable
	case peer.Current || peer.Lag > 0 && peer.Lag <= lagInFlight:
		return NodeCurrent
	}
	return NodeBehind
}

func worse(a, b NodeState) NodeState {
	order := []NodeState{NodeCurrent, NodeBehind, NodeUnreachable}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// CheckCopies says if a shard is set to keep too few copies.
func (c *Cluster) CheckCopies() error {
	for shard, has := range c.Shards {
		if has.Copies < c.Wanted {
			return fmt.Errorf("shard %d keeps only %d of %d copies, so the loss of a node can lose its actions: "+
				"start one server with --replicas %[3]d (Replicas in Go), which raises them", shard, has.Copies, c.Wanted)
		}
	}
	return nil
}

// CheckNodes names the nodes whose copies are not current.
func (c *Cluster) CheckNodes() error {
	var faults []string
	for _, node := range c.Nodes {
		if node.State != NodeCurrent {
			faults = append(faults, node.Name+" is "+string(node.State))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, ", and "))
}

// raiseReplicas gives each stream and bucket at least so many copies. The logs come last, so a raise
// that is cut short is still reported as too few copies.
func (s *Namespace) raiseReplicas(ctx context.Context, shards, replicas int) error {
	names := append(s.derivedStreams(), "KV_"+s.StreamName("CONTROL"), "KV_"+s.StreamName("GROUPS"))
	for shard := shards - 1; shard >= 0; shard-- {
		names = append(names, s.logName(shard))
	}
	for _, name := range names {
		if err := retry.Do(ctx, func(ctx context.Context) error { return s.raiseStream(ctx, name, replicas) }); err != nil {
			return fmt.Errorf("raise the replicas of %s to %d: %w", name, replicas, err)
		}
	}
	return nil
}

func (s *Namespace) raiseStream(ctx context.Context, name string, replicas int) error {
	stream, err := s.handles.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil // It is made with as many as the logs have.
	}
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if config.Replicas >= replicas {
		return nil
	}
	s.Logger.InfoContext(ctx, "raising the replicas", "stream", name, "from", config.Replicas, "to", replicas)
	config.Replicas = replicas
	_, err = s.handles.JS.UpdateStream(ctx, config)
	return err
}
