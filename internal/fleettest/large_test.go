//go:build fault

package fleettest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/testkit"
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
	deleteStreams(t, js, streamName("TIMERS"), streamName("READY"), checkpoints, "KV_"+streamName("CONTROL"))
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

func bytesOnDisk(t *testing.T, dir string) (total uint64) {
	t.Helper()
	// The broker may remove a file during the walk; it then counts as nothing.
	testkit.Check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += uint64(info.Size())
			}
		}
		return nil
	}))
	return total
}

func TestFilesOnDiskLevelOff(t *testing.T) {
	const (
		rounds       = 36
		payloadBytes = 16 << 10
		step         = time.Minute
	)
	for name, load := range map[string]func(p *process, round int){
		"keys that come and go": func(p *process, round int) { p.load(fmt.Sprint("round", round), 640, payloadBytes, step) },
		"a key that is replaced for ever": func(p *process, _ int) {
			for range 640 {
				p.load("debounced", 1, payloadBytes, 2*step)
			}
		},
		"a key that saves progress and snoozes for ever": func(p *process, round int) {
			if round == 0 {
				p.schedule("snoozing", scheduler.After(0))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, clk := t.TempDir(), fakeTime()
			js := testkit.Broker(t, embedded.Config{Dir: dir}).JetStream()
			p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Retention: 2 * step}), newTally(t, clk.Now)
			p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
				if job.Key != "snoozing" {
					return runs.handle(ctx, job)
				}
				for range 638 {
					if err := job.SaveProgress(ctx, make([]byte, payloadBytes)); err != nil {
						return err
					}
				}
				return scheduler.Snooze(step)
			})
			// Its record stays in the log's oldest block.
			patient := p.schedule("patient", scheduler.After(5*year))
			var samples []uint64
			for round := range rounds {
				load(p, round)
				p.jump(step)
				samples = append(samples, bytesOnDisk(t, dir)>>20)
			}
			t.Logf("MiB on disk after each %d MiB of payloads: %v", 640*payloadBytes>>20, samples)
			wantLevel(t, "the size of the folder", samples)
			p.jump(5 * year)
			equal(t, "the state of the action that waited for years", p.await(patient).State, action.StateCompleted)
		})
	}
}
