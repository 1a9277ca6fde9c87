package fleet

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/timers"
	"github.com/unless/unless/scheduler"
)

const checkpoints = "KV_UNLESS_default_CHECKPOINTS"

func deleteStreams(t *testing.T, js jetstream.JetStream, names ...string) {
	t.Helper()
	for _, name := range names {
		testkit.Check(t, js.DeleteStream(t.Context(), name))
	}
}

// everywhere puts timers in DUE, in memory, and in buckets of every width.
func everywhere(i int) time.Duration {
	return [...]time.Duration{0, 5 * time.Second, time.Minute, time.Hour, 2 * day, 100 * day, 2 * year}[i%7]
}

// repairUnder deletes all that is derived from the log while this many actions are pending, some of them due but paused.
func repairUnder(t *testing.T, pending int) {
	for name, whileRunning := range map[string]bool{"with the worker running": true, "with the worker stopped": false} {
		t.Run(name, func(t *testing.T) {
			js, clk := newBroker(t), fakeTime()
			p, runs := open(t, js, clk, scheduler.Config{Retention: 10 * year}), newTally(t, clk.Now)
			testkit.Check(t, p.jobs.Pause(t.Context()))
			stop := p.work(runs.handle)
			keys := p.scheduleMany("key", pending, everywhere)
			p.cancel(p.scheduleMany("cancelled", 20, allAfter(time.Hour))...)
			p.settle()
			if !whileRunning {
				stop()
			}
			deleteStreams(t, js, streamName("TIMERS"), streamName("DUE"), checkpoints)
			testkit.Check(t, p.Repair(t.Context()))
			if !whileRunning {
				testkit.Run(t, p.Run)
			}
			testkit.Eventually(t, "the due actions are queued again", func() bool { return stream(t, js, "DUE").CachedInfo().State.Msgs > 0 })
			p.jump(time.Minute)
			equal(t, "the number of runs during the pause", runs.keys(), 0)

			// Time moves first: a jump under a running handler would lapse its lease.
			clk.Set(clk.Now().Add(3 * year))
			testkit.Check(t, p.jobs.Resume(t.Context()))
			runs.await(pending)
			p.settle()
			runs.wantOnce(keys...)
		})
	}
}

func TestRepairRebuildsAllThatIsDerivedFromTheLog(t *testing.T) {
	repairUnder(t, 350)
}

func TestRepairMendsStreamsThatWereOnlyEmptied(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	// With a shorter retention the cleaner would carry the actions, which gives them new timers with no repair.
	p, runs := open(t, js, clk, scheduler.Config{Retention: 10 * year}), newTally(t, clk.Now)
	stop := testkit.Run(t, p.Run)
	keys := p.scheduleMany("key", 70, everywhere)
	p.settle()
	stop()
	for _, part := range []string{"TIMERS", "DUE"} {
		testkit.Check(t, stream(t, js, part).Purge(t.Context()))
	}
	testkit.Check(t, p.Repair(t.Context()))
	p.work(runs.handle)
	p.jump(3 * year)
	runs.wantOnce(keys...)
}

// folder is an embedded broker's data, which a test may tamper with between sessions.
type folder struct {
	t   *testing.T
	dir string
	// sync is by interval unless it is set.
	sync embedded.Sync
}

// session starts the broker and a process, and stops both when use returns.
func (f folder) session(use func(*process, jetstream.JetStream)) {
	f.t.Helper()
	broker := testkit.Broker(f.t, embedded.Config{Dir: f.dir, Sync: f.sync})
	use(open(f.t, broker.JetStream(), fakeTime(), scheduler.Config{Shards: 1}), broker.JetStream())
	testkit.Check(f.t, broker.Close())
}

// scheduleAndSave leaves a checkpoint that covers the new actions.
func (f folder) scheduleAndSave(prefix string) (keys []string) {
	f.session(func(p *process, _ jetstream.JetStream) {
		defer testkit.Run(f.t, p.Run)()
		keys = p.scheduleMany(prefix, 35, everywhere)
		p.settle()
		// The last save may have come before the due hints reached DUE. A far timer brings another.
		keys = append(keys, p.scheduleMany(prefix+"-last", 1, allAfter(time.Hour))...)
		p.settle()
	})
	return keys
}

func (f folder) backUp() folder {
	backup := folder{t: f.t, dir: f.t.TempDir(), sync: f.sync}
	testkit.Check(f.t, os.CopyFS(backup.dir, os.DirFS(f.dir)))
	return backup
}

// rollBack gives one stream its files from a backup, as if its later writes were never synced.
func (f folder) rollBack(part string, backup folder) {
	files := filepath.Join("jetstream", "$G", "streams", streamName(part))
	testkit.Check(f.t, os.RemoveAll(filepath.Join(f.dir, files)))
	testkit.Check(f.t, os.CopyFS(filepath.Join(f.dir, files), os.DirFS(filepath.Join(backup.dir, files))))
}

// wantAllRun runs the folder's actions with no repair, and expects the cause for which the checkpoint is dropped, if any.
func (f folder) wantAllRun(keys []string, cause string) {
	f.t.Helper()
	f.session(func(p *process, _ jetstream.JetStream) {
		// The cleaner must not carry the actions, as that would give them new timers too.
		testkit.Check(f.t, p.SetRetention(f.t.Context(), 10*year))
		runs := newTally(f.t, p.Now)
		defer p.work(runs.handle)()
		p.jump(3 * year)
		runs.wantOnce(keys...)
		equal(f.t, "whether a checkpoint was found wrong", p.log.has("rebuilding timers"), cause != "")
		equal(f.t, fmt.Sprintf("whether %q was logged", cause), p.log.has(cause), true)
	})
}

func TestTimersAreRebuiltWhenTheCheckpointDoesNotMatch(t *testing.T) {
	for _, fault := range []struct {
		name, cause string
		// strike returns the keys that are left in the log, beside those from before the backup.
		strike func(f, backup folder, since []string) []string
	}{
		{"TIMERS lost its end", "TIMERS is not as", func(f, backup folder, since []string) []string {
			f.rollBack("TIMERS", backup)
			return since
		}},
		{"DUE lost its end", "DUE is not as", func(f, backup folder, since []string) []string {
			f.rollBack("DUE", backup)
			return since
		}},
		{"TIMERS was deleted", "TIMERS is not as", func(f, _ folder, since []string) []string {
			f.session(func(_ *process, js jetstream.JetStream) { deleteStreams(f.t, js, streamName("TIMERS")) })
			return since
		}},
		{"DUE was deleted", "DUE is not as", func(f, _ folder, since []string) []string {
			f.session(func(_ *process, js jetstream.JetStream) { deleteStreams(f.t, js, streamName("DUE")) })
			return since
		}},
		{"the broker crashed with writes unsynced", "", func(f, _ folder, since []string) []string {
			// No checkpoint can show this loss: only the mark in the folder does.
			mark := filepath.Join(f.dir, "unsynced")
			f.session(func(_ *process, js jetstream.JetStream) {
				testkit.Check(f.t, stream(f.t, js, "TIMERS").Purge(f.t.Context()))
				testkit.Check(f.t, os.Rename(mark, mark+".kept"))
			})
			testkit.Check(f.t, os.Rename(mark+".kept", mark))
			return since
		}},
	} {
		t.Run(fault.name, func(t *testing.T) {
			f := folder{t: t, dir: t.TempDir()}
			// A near timer holds the checkpoint back, and all after it is read again in any case. So these come first.
			var keys []string
			f.session(func(p *process, _ jetstream.JetStream) { keys = p.scheduleMany("far", 3, allAfter(2*day)) })
			keys = append(keys, f.scheduleAndSave("before")...)
			backup := f.backUp()
			left := fault.strike(f, backup, f.scheduleAndSave("since"))
			f.wantAllRun(append(keys, left...), fault.cause)
		})
	}
}

func TestACopyOfAStoppedBrokersFolderIsABackup(t *testing.T) {
	t.Parallel()
	f := folder{t: t, dir: t.TempDir()}
	keys := f.scheduleAndSave("key")
	backup := f.backUp()
	testkit.Check(t, os.RemoveAll(f.dir))
	backup.wantAllRun(keys, "")
}

func TestTwoTimekeepersOnOneShardLoseNoTimer(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			js, clk := newBroker(t), fakeTime()
			p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Lease: 10 * year, Retention: 10 * year}), newTally(t, clk.Now)
			stop := p.work(runs.handle)
			// With leases in a bucket of its own, the rival believes that it holds the shard.
			ns, h, err := broker.Open(t.Context(), js, "default", broker.Settings{}, testkit.Logger(t))
			testkit.Check(t, err)
			control := testkit.Must(ns.Bucket(t.Context(), "RIVAL", nil))(t)
			losses := loss.New(ns, loss.Handles{Conn: js.Conn(), Logs: h.Logs, Checkpoints: h.Checkpoints, Control: control})
			rival := timers.New(ns, timers.Handles{Conn: js.Conn(), Logs: h.Logs, Timers: h.Timers, Checkpoints: h.Checkpoints, Control: control, Labels: index.New(ns, h)}, clk, losses)
			stopRival := testkit.Run(t, rival.Run)

			var keys []string
			anyDelay := func(int) time.Duration { return time.Second << random.IntN(16) }
			for round := range 12 {
				keys = append(keys, p.scheduleMany(fmt.Sprint("round", round), 30, anyDelay)...)
				clk.Set(clk.Now().Add(anyDelay(0) / 8))
				if round%2 == 1 {
					testkit.Eventually(t, "the rival has shelved its timers", func() bool {
						resting, _, _ := rival.Rest(t.Context())
						return resting
					})
				}
				switch random.IntN(4) {
				case 0:
					stopRival()
					stopRival = testkit.Run(t, rival.Run)
				case 1:
					stop()
					stop = testkit.Run(t, p.Run)
				case 2:
					testkit.Check(t, p.Repair(t.Context()))
				}
			}
			stopRival()
			clk.Set(clk.Now().Add(day))
			runs.await(len(keys))
			p.settle()
			runs.wantOnce(keys...)
		})
	}
}
