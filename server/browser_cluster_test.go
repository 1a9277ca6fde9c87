//go:build browser

package server

import (
	"testing"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestOverviewShowsEachNodeOfACluster(t *testing.T) {
	t.Parallel()
	nodes := testkit.Nodes(t, testkit.NodeConfigs(t)...)
	s := testkit.Scheduler(t, nodes[0].JetStream(), scheduler.Config{Shards: 2})
	testkit.Run(t, s.Run)
	r := serve(t, s, Config{}, atRoot)
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".cluster", "Every shard has 3 current copies")
	b.see(".cluster [data-key=node-3]", "current")

	testkit.Check(t, nodes[2].Close())
	b.see(".cluster [data-key=node-3]", "unreachable")
	b.see(".cluster", "the worst has 2 current copies")
	b.see(".attention", "node-3 is unreachable")
	b.look("cluster")
}
