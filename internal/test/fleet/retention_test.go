package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestRetentionSparesWhatIsLiveOrParked(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{Retention: 2 * time.Second}), newTally(t, clk.Now)
	var mended atomic.Bool
	p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
		if job.Key == "parked" && !mended.Load() {
			return scheduler.Permanent(errors.New("broken"))
		}
		return runs.handle(ctx, job)
	})
	p.schedule("parked", scheduler.After(0))
	// The records of the replaced actions are removed from before and after the one that stays.
	p.schedule("waiting", scheduler.After(time.Hour))
	p.schedule("waiting", scheduler.After(10*time.Second))
	extra := p.schedule("waiting", scheduler.After(time.Hour), scheduler.Mode(action.ModeAdd))
	testkit.Must(p.jobs.Cancel(t.Context(), "waiting", scheduler.ID(extra.ID)))(t)
	for range 9 {
		p.jump(time.Second)
	}
	equal(t, "the number of remembered actions", len(p.timeline("waiting").Actions), 1)
	p.jump(time.Second)
	runs.wantOnce("waiting")

	p.jump(year)
	mended.Store(true)
	equal(t, "the outcome of the retry", testkit.Must(p.jobs.Retry(t.Context(), "parked"))(t).Outcome, action.Retried)
	p.settle()
	runs.wantOnce("waiting", "parked")
	p.jump(4 * time.Second)
	awaitRecords(t, js, 0)
}

func TestEveryWayToSettleIsRememberedForTheRetentionAndThenRemoved(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p := open(t, js, clk, scheduler.Config{Retention: time.Hour})
	p.work(newTally(t, clk.Now).handle)
	stamp := p.Now()
	p.schedule("completed", scheduler.After(0), scheduler.ID("once"))
	p.schedule("cancelled", scheduler.After(year))
	p.cancel("cancelled")
	testkit.Must(p.jobs.Cancel(t.Context(), "registered"))(t)
	testkit.Must(p.jobs.Retry(t.Context(), "unknown"))(t)
	unhandled := testkit.Must(scheduler.Define[string](p.Scheduler, "unhandled"))(t)
	testkit.Must(unhandled.Schedule(t.Context(), "missed", "", scheduler.After(0), scheduler.StartWithin(time.Second)))(t)
	replay := func() action.Outcome {
		return testkit.Must(p.jobs.Schedule(t.Context(), "completed", "", scheduler.After(0), scheduler.ID("once"), scheduler.IssuedAt(stamp)))(t).Outcome
	}

	p.jump(time.Hour - time.Second)
	equal(t, "the outcome of a replay within the retention", replay(), action.Duplicate)
	equal(t, "the number of cancels on record", p.countEvents("cancelled", action.TaskCancelled), 1)
	p.jump(2 * time.Second)
	equal(t, "the outcome of a replay after it", replay(), action.Stale)
	equal(t, "the number of events on record", len(p.timeline("cancelled").Events), 0)
	p.jump(2 * time.Hour)
	awaitRecords(t, js, 0)
}

func logHas(t *testing.T, js jetstream.JetStream, text string) bool {
	t.Helper()
	log := stream(t, js, "LOG_0")
	for seq := uint64(1); ; {
		msg, err := log.GetMsg(t.Context(), seq, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return false
		}
		if testkit.Check(t, err); strings.Contains(testkit.RecordText(msg.Data), text) {
			return true
		}
		seq = msg.Sequence + 1
	}
}

func TestEraseLeavesOnlyAMarkerAndThenNothing(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{Shards: 1}), newTally(t, clk.Now)
	p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
		return scheduler.Permanent(errors.Join(runs.handle(ctx, job), errors.New("private error")))
	})
	stamp := p.Now()
	schedule := func(delay time.Duration) action.Outcome {
		return testkit.Must(p.jobs.Schedule(t.Context(), "key", "key's private payload", scheduler.After(delay), scheduler.IssuedAt(stamp)))(t).Outcome
	}
	schedule(0)
	p.jump(time.Second)
	schedule(day)
	testkit.Must(p.jobs.Cancel(t.Context(), "key", scheduler.ID("other"), scheduler.Reason("private reason")))(t)
	equal(t, "whether the log has private text", logHas(t, js, "private"), true)

	equal(t, "the outcome", testkit.Must(p.jobs.Erase(t.Context(), "key"))(t).Outcome, action.Erased)
	equal(t, "whether the log has private text after the erase", logHas(t, js, "private"), false)
	equal(t, "the number of records", timelineRecords(t, js), 1)
	equal(t, "the outcome of a replay", schedule(day), action.Stale)
	equal(t, "whether the replay stored its payload", logHas(t, js, "private"), false)
	p.jump(time.Minute)
	p.jump(8 * day)
	runs.wantOnce("key")
	awaitRecords(t, js, 0)
}

func TestSetRetentionReachesEveryProcess(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	p, operator := open(t, js, clk, scheduler.Config{Retention: time.Hour}), open(t, js, clk, scheduler.Config{})
	p.work(newTally(t, clk.Now).handle)
	change := func(retention time.Duration) {
		testkit.Check(t, operator.SetRetention(t.Context(), retention))
		testkit.Check(t, p.Health(t.Context())) // It looks at the broker now, and not within seconds.
		equal(t, "the retention", p.Store().Retention(), retention)
	}
	p.await(p.schedule("before", scheduler.After(0)))
	change(day)
	p.jump(2 * time.Hour)
	equal(t, "the number of actions kept by a longer retention", len(p.timeline("before").Actions), 1)

	change(time.Minute)
	p.await(p.schedule("after", scheduler.After(0)))
	p.jump(2 * time.Minute)
	equal(t, "the number of actions kept by a shorter one", len(p.timeline("after").Actions), 0)
	p.jump(day)
	awaitRecords(t, js, 0)

	wantError(t, operator.SetRetention(t.Context(), 0), "between 1 second and 100 years")
	equal(t, "the retention of a new process", open(t, js, clk, scheduler.Config{}).Store().Retention(), time.Minute)
}

// wantLevel fails if the last third of the samples peaks well above the middle third.
func wantLevel(t *testing.T, what string, samples []uint64) {
	t.Helper()
	var peaks [3]uint64
	for i, sample := range samples {
		third := 3 * i / len(samples)
		peaks[third] = max(peaks[third], sample)
	}
	// Steady growth would add a half.
	if peaks[1] == 0 || peaks[2] > peaks[1]+peaks[1]/5 {
		t.Fatalf("%s does not level off: %v", what, samples)
	}
}

func TestStorageLevelsOffUnderSteadyLoad(t *testing.T) {
	const step = time.Minute
	const perRound = 32
	for name, load := range map[string]func(p *process, round int){
		"keys that come and go": func(p *process, round int) {
			p.scheduleMany(fmt.Sprint("runs", round), 10, allAfter(step))
			p.cancel(p.scheduleMany(fmt.Sprint("cancelled", round), 10, allAfter(3*step))...)
		},
		"a key that is replaced for ever": func(p *process, _ int) {
			for range perRound {
				p.schedule("debounced", scheduler.After(2*step))
			}
		},
		"a key that is moved for ever": func(p *process, round int) {
			if round == 0 {
				p.schedule("moved", scheduler.After(2*step))
			}
			for range perRound {
				testkit.Must(p.jobs.Reschedule(p.t.Context(), "moved", scheduler.After(2*step)))(p.t)
			}
		},
		"a key that snoozes for ever": func(p *process, round int) {
			if round == 0 {
				p.schedule("snoozing", scheduler.After(0))
			}
			for range perRound/2 - 1 {
				p.jump(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			js, clk := newBroker(t), fakeTime()
			p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Retention: 2 * step}), newTally(t, clk.Now)
			var awake atomic.Bool
			p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
				if job.Key == "snoozing" && !awake.Load() {
					return scheduler.Snooze(time.Second)
				}
				return runs.handle(ctx, job)
			})
			patient := p.schedule("patient", scheduler.After(5*year))
			var messages, size []uint64
			for round := range 18 {
				load(p, round)
				p.jump(step)
				// A schedule is needed for as long as its action waits, and then for the retention.
				if strings.Contains(name, "come and go") {
					p.awaitCleaner(4 * step)
				} else {
					p.awaitCleaner(3 * step)
				}
				used := usageOf(t, js, allLogs)
				messages, size = append(messages, used.messages), append(size, used.bytes)
			}
			wantLevel(t, "the number of records", messages)
			wantLevel(t, "the size of the log", size)

			awake.Store(true)
			p.jump(time.Hour)
			p.jump(90 * day) // What is left may be too little for a cut to pay.
			awaitRecords(t, js, 1)
			testkit.Eventually(t, "only the patient action's timer is left", func() bool {
				return stream(t, js, "TIMERS").CachedInfo().State.Msgs == 1 && stream(t, js, "DUE").CachedInfo().State.Msgs == 0
			})
			p.jump(5 * year)
			equal(t, "the state of the action that waited for years", p.await(patient).State, action.StateCompleted)
		})
	}
}
