//go:build fault

package fleet

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// A power cut can leave a stream behind its own snapshot on every node. Taking its messages away does the same.
func TestADerivedStreamThatCannotElectALeaderIsMadeAgain(t *testing.T) {
	t.Parallel()
	configs := testkit.NodeConfigs(t)
	nodes := testkit.Nodes(t, configs...)
	before := open(t, nodes[0].JetStream(), realTime(), scheduler.Config{})
	keys := before.scheduleMany("key", 20, allAfter(0))
	stop := testkit.Run(t, before.Run)
	testkit.Eventually(t, "every copy of DUE has the hints", func() bool {
		due := stream(t, nodes[0].JetStream(), "DUE").CachedInfo()
		followers := due.Cluster.Replicas
		return due.State.Msgs > 0 && followers[0].Current && followers[1].Current
	})
	stop()
	for i, node := range nodes {
		testkit.Check(t, node.Close())
		testkit.Check(t, os.RemoveAll(filepath.Join(configs[i].Dir, "jetstream", "$G", "streams", streamName("DUE"), "msgs")))
	}

	js := testkit.Nodes(t, configs...)[0].JetStream()
	after := open(t, js, realTime(), scheduler.Config{})
	runs := newTally(t, time.Now)
	after.work(runs.handle)
	runs.await(len(keys))
	runs.wantOnce(keys...)
	equal(t, "whether DUE was made again", after.log.has("cannot elect a leader"), true)
	wantReplicas(t, js, 3)
}
