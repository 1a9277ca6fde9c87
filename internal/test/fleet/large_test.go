//go:build fault

package fleet

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestRepairRebuildsTenThousandTimers(t *testing.T) { repairUnder(t, 10_000) }

// At worst it waits for the timekeepers' own audit, which comes twice a minute.
func TestARunningProcessMendsDeletedStreamsUnasked(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{Retention: 10 * year}), newTally(t, clk.Now)
	testkit.Run(t, p.Run)
	keys := p.scheduleMany("key", 70, everywhere)
	p.settle()
	deleteStreams(t, js, streamName("TIMERS"), streamName("DUE"), checkpoints, "KV_"+streamName("CONTROL"))
	clk.Set(clk.Now().Add(3 * year))
	testkit.Check(t, p.jobs.Handle(runs.handle))
	runs.await(len(keys))
	runs.wantOnce(keys...)
	awaitSpread(t, js, 4)
}

// load schedules keys that begin with the prefix, each with a payload of this size.
func (p *process) load(prefix string, count, payloadBytes int, delay time.Duration) {
	p.t.Helper()
	const batch = 500
	for from := 0; from < count; from += batch {
		items := make([]scheduler.Item[string], min(batch, count-from))
		for i := range items {
			key := fmt.Sprint(prefix, "-", from+i)
			items[i] = scheduler.Item[string]{Key: key, Payload: key + strings.Repeat(".", payloadBytes-len(key)), When: scheduler.After(delay)}
		}
		testkit.Must(p.jobs.ScheduleMany(p.t.Context(), items))(p.t)
	}
}

const (
	workerMemory = 256 << 20
	// brokerVariable gives a worker process its broker, and makes the test binary that process.
	brokerVariable = "UNLESS_FLEETTEST_BROKER"
	startVariable  = "UNLESS_FLEETTEST_START"
)

func TestAWorkerRestartsInLittleMemoryBesideManyFarActions(t *testing.T) {
	if address := os.Getenv(brokerVariable); address != "" {
		runOneAmongMany(t, address)
		return
	}
	n := startNode(t, &server.Options{JetStream: true})
	js := connect(t, n.ClientURL())
	open(t, js, realTime(), scheduler.Config{}).load("far", 200_000, 4<<10, 30*day)

	// The first worker reads the whole log. The second restarts from its checkpoint.
	for _, start := range []string{"first start", "restart"} {
		worker := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		worker.Env = append(os.Environ(), brokerVariable+"="+n.ClientURL(), fmt.Sprint("GOMEMLIMIT=", workerMemory), startVariable+"="+start)
		output, err := worker.CombinedOutput()
		t.Logf("%s:\n%s", start, output)
		testkit.Check(t, err)
	}
}

func runOneAmongMany(t *testing.T, address string) {
	js := connect(t, address)
	p := open(t, js, realTime(), scheduler.Config{})
	runs, lateness := newTally(t, time.Now), make(chan time.Duration, 1)
	received := js.Conn().Stats().InMsgs
	stop := p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
		lateness <- time.Since(job.DueAt)
		return runs.handle(ctx, job)
	})
	soon := p.schedule("soon", scheduler.After(time.Second))
	t.Logf("the action that was due in a second ran %s late", testkit.Receive(t, lateness).Round(time.Millisecond))
	equal(t, "its state", p.await(soon).State, action.StateCompleted)
	// Being on time must not depend on the machine: a restart may not read what is pending.
	if received = js.Conn().Stats().InMsgs - received; os.Getenv(startVariable) == "restart" && received > 2000 {
		t.Errorf("the worker received %d messages before it ran one action", received)
	}
	p.settle()
	stop()
	runs.wantOnce("soon")

	// GOMEMLIMIT is only an aim. Sys never shrinks, so it shows the peak.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	if t.Logf("peak memory: %d MiB", memory.Sys>>20); memory.Sys > workerMemory {
		t.Errorf("the worker took %d MiB", memory.Sys>>20)
	}
}
