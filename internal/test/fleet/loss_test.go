package fleet

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func (f folder) file(part, name string) string {
	return filepath.Join(f.dir, "jetstream", "$G", "streams", streamName(part), "msgs", name)
}

func (f folder) edit(part, block string, change func([]byte) []byte) {
	f.t.Helper()
	path := f.file(part, block)
	testkit.Check(f.t, os.WriteFile(path, change(testkit.Must(os.ReadFile(path))(f.t)), 0o600))
}

// flip changes one bit of the first or last text of this kind in a stream's first block.
func (f folder) flip(part, text string, find func(s, sep []byte) int) {
	f.t.Helper()
	blocks := testkit.Must(filepath.Glob(f.file(part, "*.blk")))(f.t)
	f.edit(part, filepath.Base(blocks[0]), func(block []byte) []byte {
		block[find(block, []byte(text))+len(text)-1] ^= 1
		return block
	})
}

// asAfterAKill takes the index that only a clean stop leaves, so that the broker reads every block.
func (f folder) asAfterAKill(part string) { testkit.Check(f.t, os.Remove(f.file(part, "index.db"))) }

// troubled returns what the gauge of a running process has for a cause.
func (p *process) troubled(cause string) int64 {
	p.t.Helper()
	var collected metricdata.ResourceMetrics
	testkit.Check(p.t, p.metrics.Collect(p.t.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok && m.Name == "unless.trouble" {
				for _, point := range gauge.DataPoints {
					if value, _ := point.Attributes.Value("unless.cause"); value.AsString() == cause {
						return point.Value
					}
				}
			}
		}
	}
	return -1
}

// awaitReport waits until health, the log and the gauge all tell of a cause, and returns what health says.
func (p *process) awaitReport(cause, saying string) (said string) {
	p.t.Helper()
	testkit.Eventually(p.t, "health, the log and the gauge say: "+saying, func() bool {
		said = fmt.Sprint(p.Health(p.t.Context()))
		return strings.Contains(said, saying) && p.log.has(saying) && p.log.has("cause="+cause) && p.troubled(cause) > 0
	})
	return said
}

// scheduleHeld schedules an action that is due at once. It returns when a later one is missed, which shows that the timers have got past it.
func (p *process) scheduleHeld(prefix string) action.Action {
	p.t.Helper()
	held := p.schedule(prefix+" held", scheduler.After(0))
	missed := p.schedule(prefix+" missed", scheduler.After(0), scheduler.StartWithin(time.Second))
	p.options.Clock.(*clock.Fake).Set(p.Now().Add(time.Second))
	equal(p.t, "the state of an action that may not wait", p.await(missed).State, action.StateMissed)
	return held
}

// wantHeld runs the folder twice, and expects nothing to start or be cut, while commands go on. Then it repairs.
func (f folder) wantHeld(cause string, lostAt time.Time, check func(runs *tally, p *process)) {
	f.t.Helper()
	t := f.t
	for _, restart := range []string{"first", "second"} {
		f.session(func(p *process, js jetstream.JetStream) {
			runs, first := newTally(t, p.Now), stream(t, js, "LOG_0").CachedInfo().State.FirstSeq
			defer p.work(runs.handle)()
			p.options.Clock.(*clock.Fake).Set(p.Now().Add(3 * year))
			said := p.awaitReport("lost_records", cause)
			equal(t, "whether the log has it as an error", p.log.has("level=ERROR"), true)
			span := regexp.MustCompile(`between (the start of the log|\S+) and (\S+)`).FindStringSubmatch(said)
			from, _ := time.Parse(time.RFC3339, span[1])
			if to := testkit.Must(time.Parse(time.RFC3339, span[2]))(t); lostAt.Before(from) || lostAt.After(to) {
				t.Fatalf("the loss was at %s, which is not in the span of: %s", lostAt, said)
			}

			p.scheduleHeld(restart)
			p.cancel(p.schedule(restart+" cancelled", scheduler.After(time.Hour)).Key)
			equal(t, "the number of runs", runs.keys(), 0)
			equal(t, "the first sequence", stream(t, js, "LOG_0").CachedInfo().State.FirstSeq, first)
			if restart == "first" {
				return
			}
			testkit.Check(t, p.Repair(t.Context()))
			testkit.Eventually(t, "what was scheduled meanwhile runs", func() bool { return runs.ran("first held") && runs.ran("second held") })
			p.settle()
			p.awaitHealth()
			check(runs, p)
		})
	}
}

func (r *tally) ran(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[key] > 0
}

var heldKeys = []string{"first held", "second held"}

func TestAShardWhoseBlockWasCutShortAtADamagedCancelIsHeld(t *testing.T) {
	t.Parallel()
	for _, sync := range []embedded.Sync{embedded.SyncAlways, embedded.SyncInterval} {
		t.Run(string(sync), func(t *testing.T) {
			t.Parallel()
			f := folder{t: t, dir: t.TempDir(), sync: sync}
			var keys []string
			var lostAt time.Time
			f.session(func(p *process, _ jetstream.JetStream) {
				keys = p.scheduleMany("key", 20, allAfter(time.Hour))
				lostAt = time.Now()
				p.cancel(keys[:10]...) // No timekeeper sees these, so the broker's report is all the evidence.
			})
			f.flip("LOG_0", "TaskCancelled", bytes.Index)
			f.asAfterAKill("LOG_0")
			f.wantHeld("the broker says that it has lost", lostAt, func(runs *tally, _ *process) { runs.wantOnce(slices.Concat(keys, heldKeys)...) })
		})
	}
}

func TestAShardWithARecordThatCannotBeReadIsHeld(t *testing.T) {
	t.Parallel()
	for name, seenBefore := range map[string]bool{"a timer names it": true, "the timekeeper passes over it": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := folder{t: t, dir: t.TempDir()}
			var lostAt time.Time
			f.session(func(p *process, _ jetstream.JetStream) {
				if seenBefore {
					defer testkit.Run(t, p.Run)()
					defer p.settle()
				}
				p.cancel(p.schedule("before", scheduler.After(year)).Key)
				lostAt = time.Now()
				p.schedule("damaged", scheduler.After(year))
				p.cancel(p.schedule("after", scheduler.After(year)).Key)
			})
			f.flip("LOG_0", `"damaged`, bytes.Index)
			f.wantHeld("record 3", lostAt, func(runs *tally, p *process) {
				runs.wantOnce(heldKeys...)
				p.await(p.schedule("damaged", scheduler.After(0)))
			})
		})
	}
}

func TestAShardIsHeldWhenATimerNamesARecordThatWasRemoved(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{Shards: 1}), newTally(t, clk.Now)
	p.work(runs.handle)
	for _, key := range []string{"before", "gone", "erased"} {
		p.schedule(key, scheduler.After(time.Hour))
	}
	p.settle()
	testkit.Must(p.jobs.Erase(t.Context(), "erased"))(t)
	testkit.Check(t, stream(t, js, "LOG_0").DeleteMsg(t.Context(), 2))
	p.settle()
	clk.Set(clk.Now().Add(time.Hour))
	p.awaitReport("lost_records", "a timer names record 2, which is gone")
	held := p.scheduleHeld("meanwhile")
	equal(t, "whether an action ran on the held shard", runs.ran(held.Key), false)
	testkit.Check(t, p.Repair(t.Context()))
	equal(t, "its state after the repair", p.await(held).State, action.StateCompleted)
	p.await(p.schedule("later", scheduler.After(0)))
	p.awaitHealth()
}

func TestARestoreBesideOldCheckpointsIsHeldUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	for cause, regrown := range map[string]int{"and once reached": 0, "has another record": 70} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			f := folder{t: t, dir: t.TempDir()}
			keys := f.scheduleAndSave("before")
			backup, lostAt := f.backUp(), time.Now()
			f.scheduleAndSave("since")
			f.rollBack("LOG_0", backup)
			f.session(func(p *process, _ jetstream.JetStream) {
				keys = append(keys, p.scheduleMany("reused", regrown, everywhere)...)
			})
			f.wantHeld(cause, lostAt, func(runs *tally, _ *process) { runs.wantOnce(append(keys, heldKeys...)...) })
		})
	}
}

func TestAWriteThatACrashCutShortRaisesNoHold(t *testing.T) {
	t.Parallel()
	f := folder{t: t, dir: t.TempDir(), sync: embedded.SyncAlways}
	keys := f.scheduleAndSave("key")
	f.session(func(p *process, _ jetstream.JetStream) {
		testkit.Must(p.jobs.Schedule(t.Context(), "torn", strings.Repeat(".", 20<<10), scheduler.After(0)))(t)
	})
	f.edit("LOG_0", "1.blk", func(block []byte) []byte { return block[:(len(block)-1)/4096*4096] })
	f.asAfterAKill("LOG_0")
	f.wantAllRun(keys, "")
}

func TestABrokerThatSyncsEachSecondMayLoseThatSecondAndNoMore(t *testing.T) {
	t.Parallel()
	for name, long := range map[string]bool{"its last second": false, "more": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := folder{t: t, dir: t.TempDir()}
			keys := f.scheduleAndSave("before")
			backup, lostAt, mark := f.backUp(), time.Now(), filepath.Join(f.dir, "unsynced")
			f.session(func(p *process, js jetstream.JetStream) {
				defer testkit.Run(t, p.Run)()
				p.scheduleMany("lost", 35, everywhere)
				p.settle()
				end := fmt.Sprintf(`"seen":%d,`, stream(t, js, "LOG_0").CachedInfo().State.LastSeq)
				control := testkit.Must(js.KeyValue(t.Context(), streamName("CONTROL")))(t)
				testkit.Eventually(t, "the records are surely synced", func() bool {
					synced, err := control.Get(t.Context(), "synced.0")
					return !long || err == nil && strings.Contains(string(synced.Value()), end)
				})
				if !long {
					testkit.Check(t, control.Delete(t.Context(), "synced.0")) // A slow machine may have got that far.
				}
				testkit.Check(t, os.Rename(mark, mark+".kept"))
			})
			testkit.Check(t, os.Rename(mark+".kept", mark))
			f.rollBack("LOG_0", backup)
			if long {
				f.wantHeld("and once reached", lostAt, func(runs *tally, _ *process) { runs.wantOnce(append(keys, heldKeys...)...) })
			} else {
				f.wantAllRun(keys, "")
			}
		})
	}
}

func TestDamagedTimersAreRebuilt(t *testing.T) {
	t.Parallel()
	for _, damage := range []struct {
		part, text, cause string
		find              func(s, sep []byte) int
		killed            bool
	}{
		{"TIMERS", "job.", "TIMERS is damaged", bytes.Index, false},
		{"TIMERS", "job.", "a message in TIMERS cannot be read", bytes.LastIndex, false},
		{"TIMERS", "job.", "TIMERS is", bytes.LastIndex, true},
		{"DUE", "job.", "DUE is damaged", bytes.Index, false},
	} {
		t.Run(fmt.Sprint(damage.cause, damage.killed), func(t *testing.T) {
			t.Parallel()
			f := folder{t: t, dir: t.TempDir()}
			keys := f.scheduleAndSave("key")
			if f.flip(damage.part, damage.text, damage.find); damage.killed {
				f.asAfterAKill(damage.part)
			}
			f.session(func(p *process, _ jetstream.JetStream) {
				runs := newTally(t, p.Now)
				defer p.work(runs.handle)()
				p.options.Clock.(*clock.Fake).Set(p.Now().Add(3 * year))
				runs.await(len(keys))
				runs.wantOnce(keys...)
				// If the damaged hints were past the checkpoint, their actions may run before the damage is found.
				testkit.Eventually(t, "the log says: "+damage.cause, func() bool { return p.log.has(damage.cause) })
				p.awaitHealth()
			})
		})
	}
}

func TestAMessageInDUEThatDoesNotDecodeStartsARebuild(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{}), newTally(t, clk.Now)
	testkit.Run(t, p.Run)
	made := p.schedule("key", scheduler.After(0))
	p.settle()
	testkit.Check(t, stream(t, js, "DUE").Purge(t.Context()))
	testkit.Must(js.Publish(t.Context(), "unless.default.due.job.0", []byte{1, 0x80}))(t)
	testkit.Check(t, p.jobs.Handle(runs.handle))
	equal(t, "the action's state", p.await(made).State, action.StateCompleted)
	equal(t, "whether the cause is logged", p.log.has("a message in DUE is damaged"), true)
	p.settle()
}

func TestHealthSeesShardsThatNoProcessServes(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	worker, caller := open(t, js, clk, scheduler.Config{}), open(t, js, clk, scheduler.Config{})
	stop := worker.work(newTally(t, clk.Now).handle)
	worker.settle()
	stop()
	testkit.Eventually(t, "health names the shards", func() bool {
		return strings.Contains(fmt.Sprint(caller.Health(t.Context())), "shard 3: no process serves it")
	})
	equal(t, "whether that is logged", caller.log.has("cause=unserved_shard"), true)
	made := caller.schedule("key", scheduler.After(0))
	testkit.Run(t, worker.Run)
	caller.awaitHealth()
	equal(t, "the action's state", caller.await(made).State, action.StateCompleted)
}
