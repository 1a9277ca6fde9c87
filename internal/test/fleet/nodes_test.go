package fleet

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// awaitCopies waits until every shard has so many current copies.
func (p *process) awaitCopies(current int) (cluster *broker.Cluster) {
	p.t.Helper()
	testkit.Eventually(p.t, fmt.Sprintf("every shard has %d current copies", current), func() bool {
		storage, err := engine.Of(p.Scheduler).Namespace.Storage(p.t.Context())
		cluster = storage.Cluster
		return err == nil && !slices.ContainsFunc(cluster.Shards, func(has broker.ShardCopies) bool { return has.Current != current })
	})
	return cluster
}

func TestANodeWithAnEmptyDiskCatchesUpAndCanBeReliedOn(t *testing.T) {
	t.Parallel()
	configs := testkit.NodeConfigs(t)
	nodes := testkit.Nodes(t, configs...)
	first := open(t, nodes[0].JetStream(), realTime(), scheduler.Config{Shards: 2})
	stopFirst := testkit.Run(t, first.Run) // Health is good only while some process keeps the timers.
	keys := first.scheduleMany("key", 300, allAfter(0))
	first.schedule("cancelled", scheduler.After(time.Hour))
	first.cancel("cancelled")
	equal(t, "the nodes", len(first.awaitCopies(3).Nodes), 3)

	testkit.Check(t, nodes[2].Close())
	equal(t, "the third node", first.awaitCopies(2).Nodes[2], broker.Node{Name: "node-3", State: broker.NodeUnreachable})
	testkit.Eventually(t, "the node is reported, and the others are healthy", func() bool {
		return first.Health(t.Context()) == nil && engine.Of(first.Scheduler).Namespace.Health.Counts()[health.Node] == 1
	})

	testkit.Check(t, os.RemoveAll(configs[2].Dir))
	third := open(t, testkit.Nodes(t, configs[2])[0].JetStream(), realTime(), scheduler.Config{})
	testkit.Eventually(t, "the new node is ready", func() bool { return third.Ready(t.Context()) == nil })
	stopFirst()
	testkit.Check(t, nodes[0].Close())
	runs := newTally(t, time.Now)
	stop := third.work(runs.handle)
	runs.await(len(keys))
	stop()
	runs.wantOnce(keys...)

	testkit.Check(t, nodes[1].Close())
	testkit.Eventually(t, "a node on its own is not ready", func() bool { return third.Ready(t.Context()) != nil })
}

func TestTooFewCopiesAreReportedAndCanBeRaised(t *testing.T) {
	t.Parallel()
	nodes := testkit.Nodes(t, testkit.NodeConfigs(t)...)
	js := nodes[0].JetStream()
	chosen := open(t, js, realTime(), scheduler.Config{Replicas: 1})
	testkit.Run(t, chosen.Run) // Health is good only while some process keeps the timers.
	waiting := chosen.schedule("key", scheduler.After(time.Hour))
	chosen.awaitHealth()
	unaware := open(t, js, realTime(), scheduler.Config{})
	wantError(t, unaware.Health(t.Context()), "shard 0 keeps only 1 of 3 copies")

	raised := open(t, nodes[1].JetStream(), realTime(), scheduler.Config{Replicas: 3})
	raised.awaitCopies(3)
	wantReplicas(t, js, 3)
	testkit.Eventually(t, "health is good again", func() bool { return unaware.Health(t.Context()) == nil })
	equal(t, "the action", raised.timeline("key").Actions[0].ID, waiting.ID)
	_, err := tryOpen(t.Context(), t, js, realTime(), scheduler.Config{Replicas: 1})
	wantError(t, err, "replicas is stored as 3, not 1")
}
