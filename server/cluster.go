package server

import (
	"fmt"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/wire"
)

func showCluster(cluster *broker.Cluster) *wire.Cluster {
	if cluster == nil {
		return nil
	}
	shown := &wire.Cluster{Summary: summarizeCopies(cluster)}
	for _, node := range cluster.Nodes {
		shown.Nodes = append(shown.Nodes, wire.Node{Name: node.Name, State: string(node.State), Leads: node.Leads})
	}
	for _, shard := range cluster.Shards {
		shown.Shards = append(shown.Shards, wire.ShardCopies{Copies: shard.Copies, Current: shard.Current})
	}
	return shown
}

func summarizeCopies(cluster *broker.Cluster) string {
	short, fewest := 0, cluster.Shards[0].Current
	for _, shard := range cluster.Shards {
		fewest = min(fewest, shard.Current)
		if shard.Current < max(shard.Copies, cluster.Wanted) {
			short++
		}
	}
	copies := fmt.Sprintf("%d current copies", fewest)
	if fewest == 1 {
		copies = "1 current copy"
	}
	if short == 0 {
		return "Every shard has " + copies + "."
	}
	return fmt.Sprintf("Copies are missing or behind in %d of %d shards, and the worst has %s.", short, len(cluster.Shards), copies)
}
