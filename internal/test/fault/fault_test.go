//go:build fault && linux

package fault

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/internal/test/testkit"
)

var (
	seedFlag    = flag.Uint64("seed", 0, "seed of the commands and the faults; 0 picks one")
	actionsFlag = flag.Int("actions", 3000, "least number of acknowledged actions")
	faultsFlag  = flag.Int("faults", 20, "number of faults; each adds 3.5 s to the run")
	keepFlag    = flag.Bool("keep", false, "keep the logs, journals and broker data even if the test passes")
)

const (
	namespace = "faults"
	plainKind = "job"
	undoKind  = "undoable"
	shards    = 4
	lease     = 4 * time.Second
	retention = 10 * time.Second
	// calmStart has no faults, so nothing that goes wrong in it has an excuse.
	calmStart    = 5 * time.Second
	timePerFault = 3500 * time.Millisecond
	shownPerRule = 5
)

func TestMain(m *testing.M) {
	if config := os.Getenv(workerEnv); config != "" {
		if err := workerMain(config); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

func TestPromisesHoldOnACluster(t *testing.T) {
	dir := evidenceDir(t)
	brokers := startCluster(t, dir)
	workers := startFleet(t, dir, brokers)
	checkPromises(t, dir, &injector{t: t, cluster: brokers, fleet: workers}, *actionsFlag, *faultsFlag, workers.stop)
}

// This broker syncs every write, so it gets fewer actions. It needs no elections, so its run is shorter.
func TestPromisesHoldOnTheEmbeddedBroker(t *testing.T) {
	dir := evidenceDir(t)
	broker := startEmbedded(t, dir)
	checkPromises(t, dir, &injector{t: t, cluster: broker}, (*actionsFlag+1)/2, *faultsFlag*4/5, broker.nodes[0].stop)
}

func checkPromises(t *testing.T, dir string, chaos *injector, actions, faults int, stopWorkers func()) {
	seed, brokers := *seedFlag, chaos.cluster
	if *actionsFlag < 1 || *faultsFlag < 0 {
		t.Fatalf("-actions must be at least 1 and -faults at least 0, not %d and %d", *actionsFlag, *faultsFlag)
	}
	if seed == 0 {
		seed = 1 + rand.Uint64N(1<<32)
	}
	t.Logf("-seed %d -actions %d -faults %d", seed, *actionsFlag, *faultsFlag)

	users := startClients(t, dir, brokers)
	testkit.Check(t, brokers.awaitLeaders(t.Context(), true))

	span := time.Duration(faults) * timePerFault
	chaos.clients = users.uplinks
	faulting, faultsOver := context.WithCancel(t.Context())
	var injecting sync.WaitGroup
	defer injecting.Wait()
	injecting.Go(func() {
		defer faultsOver()
		chaos.run(seed, faults, span)
		t.Logf("%s the faults are over; blocks dropped by each shard: %v", clockTime(time.Now()), brokers.droppedBlocks())
	})
	keys := users.load(t, seed, actions, max(calmStart+span, shortestLoad), faulting)
	injecting.Wait()

	if err := brokers.awaitLeaders(t.Context(), true); err != nil {
		t.Error(err)
	}
	users.awaitRest(t, keys)
	allForgotten := time.Now().Add(retention)
	brokers.awaitCuts(t)
	// A deleted record comes back, if at all, when a killed broker reads its files again.
	chaos.wait(time.Until(allForgotten))
	chaos.inject("kill every broker", "for the last time", everyone, 0, brokers.kill, brokers.start)
	users.readAfterKill(t, keys)
	stopWorkers()
	t.Logf("%s blocks dropped by each shard: %v", clockTime(time.Now()), brokers.droppedBlocks())

	found := judge(keys, testkit.Must(readRuns(dir))(t), chaos.done)
	t.Log("\n" + found.summary())
	for _, rule := range rules {
		if broken := found.violations[rule]; len(broken) > 0 {
			t.Errorf("%s: broken %d times", rule, len(broken))
			for _, violation := range broken[:min(len(broken), shownPerRule)] {
				t.Log(violation)
			}
		}
	}
}

// evidenceDir holds the brokers' data, every process's log and the handlers' journals.
func evidenceDir(t *testing.T) string {
	dir := testkit.Must(os.MkdirTemp("", "unless-fault-"))(t)
	t.Cleanup(func() {
		if t.Failed() || *keepFlag {
			t.Logf("logs, journals and broker data are kept in %s", dir)
			return
		}
		testkit.Check(t, os.RemoveAll(dir))
	})
	return dir
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func clockTime(t time.Time) string { return t.Format("15:04:05.000000") }
