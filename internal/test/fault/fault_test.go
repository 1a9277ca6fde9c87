//go:build fault && linux

package fault

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/internal/test/testdisk"
	"github.com/unless/unless/internal/test/testkit"
)

var (
	seedFlag    = flag.Uint64("seed", 0, "seed of the commands and the faults; 0 picks one")
	actionsFlag = flag.Int("actions", 3000, "least number of acknowledged actions")
	faultsFlag  = flag.Int("faults", 20, "number of faults; each adds some seconds to the run")
	keepFlag    = flag.Bool("keep", false, "keep the logs, journals and broker data even if the test passes")
)

const (
	namespace  = "faults"
	plainKind  = "job"
	undoKind   = "undoable"
	digestKind = "digest"
	// pulledKind is handled by workers that pull, where there are servers to pull from.
	pulledKind = "pulled"
	shards     = 4
	lease      = 4 * time.Second
	retention  = 10 * time.Second
	// calmStart has no faults, so nothing that goes wrong in it has an excuse.
	calmStart    = 5 * time.Second
	timePerFault = 3500 * time.Millisecond
	// timePerPeersFault is longer, as each fault of a node lasts until that node has caught up.
	timePerPeersFault = 5 * time.Second
	shownPerRule      = 5
)

func TestMain(m *testing.M) {
	var err error
	if config := os.Getenv(workerEnv); config != "" {
		err = workerMain(config)
	} else {
		err = testdisk.Isolate(func() { goleak.VerifyTestMain(m) })
	}
	if err != nil {
		log.Fatal(err)
	}
}

// plan is the size of a run.
type plan struct {
	actions, faults int
	timePerFault    time.Duration
	// sparseness divides the rates of the costly keys: all but the near ones, and those of them that are erased.
	sparseness int
}

func TestPromisesHoldOnThreePeers(t *testing.T) {
	dir := evidenceDir(t)
	peers := startPeers(t, dir)
	workers, pullers := startFleet(t, dir, peers, 2, 0), startPullers(t, dir, peers, 2)
	chaos := &injector{t: t, cluster: peers, fleet: workers, pullers: pullers}
	// Here three nodes sync and encrypt every write, and each follows the log for its lists.
	size := plan{actions: *actionsFlag, faults: *faultsFlag, timePerFault: timePerPeersFault, sparseness: 4}
	checkPromises(t, dir, chaos, size, func() {
		slices.Concat(workers, pullers).stop()
		peers.stop()
	})
}

func TestPromisesHoldOnANATSCluster(t *testing.T) {
	dir := evidenceDir(t)
	brokers := startNATS(t, dir)
	// A killed process loses no write, so the cleaner need not wait for the nodes' disks.
	workers := startFleet(t, dir, brokers, 3, time.Second)
	chaos := &injector{t: t, cluster: brokers, fleet: workers}
	size := plan{actions: *actionsFlag, faults: *faultsFlag, timePerFault: timePerFault, sparseness: 1}
	checkPromises(t, dir, chaos, size, workers.stop)
}

// This broker syncs every write, so it gets fewer actions. It needs no elections, so its run is shorter.
func TestPromisesHoldOnTheEmbeddedBroker(t *testing.T) {
	dir := evidenceDir(t)
	broker := startEmbedded(t, dir)
	size := plan{actions: (*actionsFlag + 1) / 2, faults: *faultsFlag * 4 / 5, timePerFault: timePerFault, sparseness: 1}
	checkPromises(t, dir, &injector{t: t, cluster: broker}, size, broker.stop)
}

func checkPromises(t *testing.T, dir string, chaos *injector, size plan, stopWorkers func()) {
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

	chaos.clients = users.uplinks
	lanes := chaos.lanes(size.faults)
	var span time.Duration
	for _, l := range lanes {
		span += time.Duration(l.count) * size.timePerFault
	}
	faulting, faultsOver := context.WithCancel(t.Context())
	var injecting sync.WaitGroup
	defer injecting.Wait()
	injecting.Go(func() {
		defer faultsOver()
		chaos.run(seed, lanes, span)
		t.Logf("%s the faults are over; blocks dropped by each shard: %v", clockTime(time.Now()), brokers.droppedBlocks())
	})
	work := load{plan: size, seed: seed, span: max(calmStart+span, shortestLoad), pulls: len(chaos.pullers) > 0}
	keys := work.run(t, users, faulting)
	injecting.Wait()

	if err := brokers.awaitLeaders(t.Context(), true); err != nil {
		t.Error(err)
	}
	t.Logf("%s reading %d keys until they are at rest", clockTime(time.Now()), len(keys))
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
	var details []string
	for _, rule := range rules {
		if broken := found.violations[rule]; len(broken) > 0 {
			t.Errorf("%s: broken %d times", rule, len(broken))
			for _, violation := range broken[:min(len(broken), shownPerRule)] {
				t.Log(violation)
			}
			details = slices.Concat(details, []string{string(rule)}, broken)
		}
	}
	for _, f := range chaos.done {
		details = append(details, fmt.Sprintf("%s to %s: %s, %s", clockTime(f.from), clockTime(f.until), f.kind, f.victim))
	}
	text := fmt.Sprintf("-seed %d\n%s\n%s\n", seed, found.summary(), strings.Join(details, "\n"))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "verdict.txt"), []byte(text), 0o600))
}

// evidenceDir holds the brokers' data, every process's log and the handlers' journals.
func evidenceDir(t *testing.T) string {
	dir := testkit.Must(os.MkdirTemp(testdisk.LastingDir(), "unless-fault-"))(t)
	t.Cleanup(func() {
		if keepsEvidence(t) {
			t.Logf("logs, journals and broker data are kept in %s", dir)
			return
		}
		testkit.Check(t, os.RemoveAll(dir))
	})
	return dir
}

func keepsEvidence(t *testing.T) bool { return t.Failed() || *keepFlag }

// report fails the test on an error, and goes on. Any goroutine may call it.
func report(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func clockTime(t time.Time) string { return t.Format("15:04:05.000000") }
