package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/scheduler"
)

func (p *process) declare(count int, options ...scheduler.ScheduleOption) (keys []string) {
	p.t.Helper()
	for i := range count {
		key := fmt.Sprint("series-", i)
		testkit.Must(p.jobs.Schedule(p.t.Context(), key, key, scheduler.Every(time.Second), options...))(p.t)
		keys = append(keys, key)
	}
	return keys
}

// tickUntilHintsWait moves time on, a second at a time, until a due hint is put back and health says why.
// The first may be put back a few records early, by a count of the written bytes that the next survey corrects.
func (p *process) tickUntilHintsWait(js jetstream.JetStream) {
	p.t.Helper()
	var putBack atomic.Bool
	seen := map[hint.Hint]bool{}
	watch, err := js.Conn().Subscribe("unless.default.due.>", func(msg *nats.Msg) {
		hints, _ := hint.Decode(msg.Data, 1)
		for _, h := range hints {
			putBack.CompareAndSwap(false, seen[h])
			seen[h] = true
		}
	})
	testkit.Check(p.t, err)
	defer func() { _ = watch.Unsubscribe() }()
	testkit.Eventually(p.t, "a hint waits for room, and health says so", func() bool {
		if resting, _, _ := engine.Of(p.Scheduler).Rest(p.t.Context()); resting {
			p.options.Clock.(*clock.Fake).Set(p.Now().Add(time.Second))
		}
		full := putBack.Load() || p.storage().Used > storageLimit*99/100
		return full && errors.Is(p.Health(p.t.Context()), scheduler.ErrStorageFull)
	})
}

func (p *process) storage() broker.Storage {
	p.t.Helper()
	return testkit.Must(engine.Of(p.Scheduler).Namespace.Storage(p.t.Context()))(p.t)
}

// wantControl checks the commands that must work however full storage is, on three keys with a series each.
func (p *process) wantControl(keys []string) {
	p.t.Helper()
	ctx := p.t.Context()
	testkit.Check(p.t, p.jobs.Pause(ctx))
	testkit.Check(p.t, p.jobs.Resume(ctx))
	equal(p.t, "the outcome of a pause", testkit.Must(p.jobs.PauseSeries(ctx, keys[0]))(p.t).Outcome, action.Paused)
	equal(p.t, "the outcome of a resume", testkit.Must(p.jobs.ResumeSeries(ctx, keys[0]))(p.t).Outcome, action.Resumed)
	testkit.Must(p.jobs.Cancel(ctx, keys[1], scheduler.Force()))(p.t)
	testkit.Must(p.jobs.Erase(ctx, keys[2]))(p.t)
}

// shortenRetention expects the cleaner to make room for schedules.
func (p *process) shortenRetention() {
	p.t.Helper()
	testkit.Check(p.t, p.SetRetention(p.t.Context(), time.Second))
	p.options.Clock.(*clock.Fake).Set(p.Now().Add(3 * time.Second))
	testkit.Eventually(p.t, "the cleaner makes room", func() bool { return p.storage().Taken < 0.6 })
}

func TestSeriesWaitWhileSchedulesAreRefused(t *testing.T) {
	for name, tenant := range map[string][]scheduler.ScheduleOption{"plain": nil, "with a tenant": {scheduler.Tenant("acme")}} {
		t.Run(name, func(t *testing.T) {
			js, clk := smallBroker(t), fakeTime()
			p, runs := open(t, js, clk, scheduler.Config{Shards: 1}), newTally(t, clk.Now)
			p.work(runs.handle)
			keys := p.declare(4, tenant...)
			p.schedule("once", scheduler.After(2*time.Second))
			far := p.fill("far", 8<<10)
			for p.storage().Taken < 1 {
				testkit.Must(p.jobs.Cancel(t.Context(), "unknown"))(t)
			}
			equal(t, "whether health says so", errors.Is(p.Health(t.Context()), scheduler.ErrStorageFull), true)
			clk.Set(clk.Now().Add(2 * time.Second))
			runs.await(1)
			runs.wantOnce("once")
			p.wantControl(keys)

			for _, key := range far[:len(far)*2/3] {
				testkit.Must(p.jobs.Erase(t.Context(), key))(t)
			}
			testkit.Eventually(t, "the series goes on when there is room", func() bool { return runs.ran(keys[3]) })
		})
	}
}

func TestWorkWithoutEndLeavesRoomForCancelsAndTheCleaner(t *testing.T) {
	long := strings.Repeat(".", 1<<10)
	for name, load := range map[string]struct {
		handler scheduler.Handler[string]
		options []scheduler.ScheduleOption
	}{
		"occurrences": {handler: func(context.Context, *scheduler.Job[string]) error { return nil }},
		"snoozes":     {handler: func(context.Context, *scheduler.Job[string]) error { return scheduler.Snooze(0) }},
		"progress": {handler: func(ctx context.Context, job *scheduler.Job[string]) error {
			return errors.Join(job.SaveProgress(ctx, []byte(long)), scheduler.Snooze(0))
		}},
		"missed occurrences": {options: []scheduler.ScheduleOption{scheduler.StartWithin(time.Millisecond)}},
	} {
		t.Run(name, func(t *testing.T) {
			js, clk := smallBroker(t), fakeTime()
			p := open(t, js, clk, scheduler.Config{Shards: 1})
			if load.handler != nil {
				testkit.Check(t, p.jobs.Handle(load.handler))
			}
			testkit.Run(t, p.Run)
			keys := p.declare(8, load.options...)
			p.tickUntilHintsWait(js)
			p.wantControl(keys)
			for _, key := range keys {
				testkit.Must(p.jobs.Cancel(t.Context(), key, scheduler.Force()))(t)
			}
			p.shortenRetention()
		})
	}
}

func TestAFloodOfCommandsLeavesRoomForCancelsThatTakeSomethingBack(t *testing.T) {
	for name, command := range map[string]func(p *process, i int) error{
		"repeated cancels": func(p *process, _ int) error {
			_, err := p.jobs.Cancel(p.t.Context(), "same")
			return err
		},
		"cancels of unknown keys": func(p *process, i int) error {
			_, err := p.jobs.Cancel(p.t.Context(), fmt.Sprint("unknown", i))
			return err
		},
		"reschedules": func(p *process, i int) error {
			_, err := p.jobs.Reschedule(p.t.Context(), "moved", scheduler.After(day+time.Duration(i)*time.Second))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			js, clk := smallBroker(t), fakeTime()
			p, other := open(t, js, clk, scheduler.Config{Shards: 1}), open(t, js, clk, scheduler.Config{})
			keys := p.declare(3)
			p.schedule("moved", scheduler.After(day))
			// This process last saw the key with nothing to take back.
			testkit.Must(p.jobs.Cancel(t.Context(), "elsewhere"))(t)
			other.schedule("elsewhere", scheduler.After(day))
			var err error
			for i := 0; err == nil && i < storageLimit/100; i++ {
				err = command(p, i)
			}
			equal(t, "whether the flood ends in ErrStorageFull", errors.Is(err, scheduler.ErrStorageFull), true)
			p.cancel("moved", "elsewhere")
			p.wantControl(keys)
		})
	}
}

// fillToTheLastByte leaves storage as a release does that lets series run until the broker refuses them.
func fillToTheLastByte(t *testing.T, js jetstream.JetStream, clk *clock.Fake) (keys []string) {
	t.Helper()
	p := open(t, js, clk, scheduler.Config{Shards: 1})
	testkit.Engine(p.Scheduler).Room = anyRoom{}
	stop := p.work(func(context.Context, *scheduler.Job[string]) error { return nil })
	keys = p.declare(8)
	for p.storage().Used < storageLimit*9/10 {
		p.jump(time.Second)
	}
	stop()
	var err error
	for err == nil {
		_, err = p.jobs.Cancel(t.Context(), "unknown")
	}
	control := testkit.Must(js.KeyValue(t.Context(), streamName("CONTROL")))(t)
	for i := 0; !retry.Full(err) || i == 0; i++ {
		_, err = control.Put(t.Context(), fmt.Sprint(i), nil)
	}
	return keys
}

type anyRoom struct{}

func (anyRoom) Admit(context.Context, broker.Purpose, int64) error { return nil }

func TestAFolderThatIsAlreadyFullTakesCancelsAndIsCleaned(t *testing.T) {
	config, clk := embedded.Config{Dir: t.TempDir(), MaxBytes: storageLimit}, fakeTime()
	first := testkit.Broker(t, config)
	keys := fillToTheLastByte(t, first.JetStream(), clk)
	testkit.Check(t, first.Close())

	p := open(t, testkit.Broker(t, config).JetStream(), clk, scheduler.Config{})
	_, err := p.jobs.Schedule(t.Context(), "new", "new", scheduler.After(0))
	equal(t, "whether a schedule is refused", errors.Is(err, scheduler.ErrStorageFull), true)
	p.wantControl(keys)
	testkit.Run(t, p.Run)
	p.shortenRetention()
}

func TestAnAccountThatIsAlreadyFullIsCleaned(t *testing.T) {
	config := fmt.Sprintf(`jetstream: {}, accounts: {APP: {jetstream: {max_file: %d}, users: [{user: app, password: secret}]}}`, storageLimit)
	js, clk := connect(t, nodeFromFile(t, config).ClientURL(), nats.UserInfo("app", "secret")), fakeTime()
	keys := fillToTheLastByte(t, js, clk)

	p := open(t, js, clk, scheduler.Config{})
	equal(t, "whether a resume names the cause", errors.Is(p.jobs.Resume(t.Context()), scheduler.ErrStorageFull), true)
	testkit.Run(t, p.Run)
	p.shortenRetention()
	p.wantControl(keys)
	var ran atomic.Bool
	testkit.Check(t, p.jobs.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		if job.Payload != job.Key {
			t.Errorf("%s ran with the payload %q", job.Key, job.Payload)
		}
		ran.Store(true)
		return nil
	}))
	testkit.Eventually(t, "the series go on", ran.Load)
}
