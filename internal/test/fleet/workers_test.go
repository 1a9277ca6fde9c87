package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// holdings counts the shards that each process holds, by the id in its leases.
func holdings(t *testing.T, js jetstream.JetStream) map[string]int {
	t.Helper()
	control := testkit.Must(js.KeyValue(t.Context(), streamName("CONTROL")))(t)
	held := map[string]int{}
	for shard := range 4 {
		if lease, err := control.Get(t.Context(), fmt.Sprint("lease.", shard)); err == nil && len(lease.Value()) > 0 {
			held[string(lease.Value())]++
		}
	}
	return held
}

func awaitSpread(t *testing.T, js jetstream.JetStream, want ...int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the shards are spread as ", want), func() bool {
		return slices.Equal(slices.Sorted(maps.Values(holdings(t, js))), want)
	})
}

func TestShardsSpreadOverTheProcessesAndAreHandedOverOnAStop(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	runs := newTally(t, clk.Now)
	client := open(t, js, clk, scheduler.Config{})
	stopFirst := open(t, js, clk, scheduler.Config{}).work(runs.handle)
	awaitSpread(t, js, 4)
	first := slices.Collect(maps.Keys(holdings(t, js)))[0]
	keys := client.scheduleMany("key", 100, func(i int) time.Duration { return time.Duration(i+1) * time.Second })
	stopSecond := open(t, js, clk, scheduler.Config{}).work(runs.handle)
	stopThird := open(t, js, clk, scheduler.Config{}).work(runs.handle)
	awaitSpread(t, js, 1, 1, 2)

	stopFirst()
	equal(t, "the number of shards left with a process that has stopped", holdings(t, js)[first], 0)
	awaitSpread(t, js, 2, 2)
	stopSecond()
	clk.Set(clk.Now().Add(time.Hour))
	runs.await(len(keys))
	stopThird()
	runs.wantOnce(keys...)
	equal(t, "the number of holders when all have stopped", len(holdings(t, js)), 0)
}

func TestAStopInTheMidstOfTakingShardsLeavesNoneHeld(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	p := open(t, js, fakeTime(), scheduler.Config{})
	// A plain subscriber hears of a write to a lease before its writer has the answer.
	writes := make(chan *nats.Msg, 256)
	testkit.Must(js.Conn().ChanSubscribe("$KV."+streamName("CONTROL")+".lease.0", writes))(t)
	for range 10 {
		stop := testkit.Run(t, p.Run)
		for len(testkit.Receive(t, writes).Data) == 0 {
		}
		stop()
		equal(t, "the number of holders", len(holdings(t, js)), 0)
	}
}

func TestAnotherProcessTakesOverFromOneThatIsGone(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(*faultproxy.Proxy){
		"killed": func(p *faultproxy.Proxy) { p.Refuse(); p.Cut() },
		// The broker still has its connection, so only the lapse of its leases shows that it is gone.
		"frozen": func(p *faultproxy.Proxy) { p.Delay(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, clk := startNode(t, &server.Options{JetStream: true}), fakeTime()
			js := connect(t, n.ClientURL())
			victimJS, proxy := connectByProxy(t, n)
			runs := newTally(t, clk.Now)
			running, ended := make(chan struct{}), make(chan error, 1)
			victim := open(t, victimJS, clk, scheduler.Config{})
			victim.work(func(ctx context.Context, job *scheduler.Job[string]) error {
				if job.Key != "running" {
					return runs.handle(ctx, job)
				}
				close(running)
				<-ctx.Done()
				ended <- context.Cause(ctx)
				return nil
			})
			heir := open(t, js, clk, scheduler.Config{})
			keys := heir.scheduleMany("key", 100, func(i int) time.Duration { return time.Duration(i+1) * time.Second })
			victim.settle()
			interrupted := heir.schedule("running", scheduler.After(0))
			testkit.Receive(t, running)

			victimID := slices.Collect(maps.Keys(holdings(t, js)))[0]
			strike(proxy)
			struck := time.Now()
			heir.work(runs.handle)
			testkit.Eventually(t, "the shards are taken over", func() bool { return holdings(t, js)[victimID] == 0 })
			t.Logf("every shard was taken over after %s", time.Since(struck).Round(time.Millisecond))
			heir.jump(time.Hour)
			heir.jump(time.Minute)
			runs.wantOnce(append(keys, "running")...)
			equal(t, "the attempt that completed", heir.await(interrupted).Attempt, 2)
			equal(t, "whether the first attempt lost its lease", errors.Is(testkit.Receive(t, ended), scheduler.ErrLeaseLost), true)

			proxy.Cut()
			proxy.Heal()
			awaitSpread(t, js, 2, 2)
			equal(t, "the number of completions", heir.countEvents("running", action.TaskCompleted), 1)
		})
	}
}

func TestAHandlerThatOutlastsManyLeasesRunsOnce(t *testing.T) {
	t.Parallel()
	const lease = 15 * time.Second
	js, clk := newBroker(t), fakeTime()
	runs, finish := newTally(t, clk.Now), make(chan struct{})
	var p *process
	for range 3 {
		p = open(t, js, clk, scheduler.Config{Lease: lease})
		p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
			err := runs.handle(ctx, job)
			select {
			case <-finish:
				return err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}, scheduler.Timeout(0))
	}
	awaitSpread(t, js, 1, 1, 2)
	long := p.schedule("long", scheduler.After(0))
	runs.await(1)
	for renewals := 1; renewals <= 20; renewals++ {
		clk.Set(clk.Now().Add(lease / 2))
		testkit.Eventually(t, "the lease is renewed", func() bool { return p.countEvents("long", action.TaskProgressed) >= renewals })
	}
	close(finish)
	final := p.await(long)
	equal(t, "the state", final.State, action.StateCompleted)
	equal(t, "the attempt", final.Attempt, 1)
	runs.wantOnce("long")
}

func TestAKindThatNoOneHandlesWaitsUntouched(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	runs := newTally(t, clk.Now)
	old := open(t, js, clk, scheduler.Config{})
	old.work(runs.handle)
	old.schedule("known", scheduler.After(time.Minute))
	novel := testkit.Must(scheduler.Define[string](old.Scheduler, "novel"))(t)
	made := testkit.Must(novel.Schedule(t.Context(), "new", "new", scheduler.After(time.Minute)))(t)
	old.jump(time.Minute)
	runs.wantOnce("known")

	old.jump(30 * day)
	waiting := testkit.Must(novel.Timeline(t.Context(), "new"))(t)
	equal(t, "the state", waiting.Actions[0].State, action.StateWaiting)
	equal(t, "the number of events", len(waiting.Events), 1)
	testkit.Eventually(t, "DUE has only its hint", func() bool { return stream(t, js, "DUE").CachedInfo().State.Msgs == 1 })

	upgraded := open(t, js, clk, scheduler.Config{})
	testkit.Check(t, testkit.Must(scheduler.Define[string](upgraded.Scheduler, "novel"))(t).Handle(runs.handle))
	testkit.Run(t, upgraded.Run)
	runs.await(2)
	equal(t, "the attempt", testkit.Must(novel.Await(t.Context(), "new", made.Action.ID))(t).Attempt, 1)
	runs.wantOnce("known", "new")
}

func TestARateHoldsAcrossTheFleetAfterAnOutage(t *testing.T) {
	const (
		due, failing = 240, 24
		interval     = time.Second / 20
	)
	js, clk := newBroker(t), fakeTime()
	// One shard never changes hands. A hand-over repeats hints, and two workers that hold the same one each take a slot.
	client := open(t, js, clk, scheduler.Config{Shards: 1})
	client.scheduleMany("due", due, allAfter(time.Second))
	client.cancel(client.scheduleMany("cancelled", 100, allAfter(time.Second))...)
	clk.Set(clk.Now().Add(time.Minute))

	var mu sync.Mutex
	var starts []time.Time
	runs := newTally(t, clk.Now)
	for range 3 {
		open(t, js, clk, scheduler.Config{Lease: time.Hour}).work(func(ctx context.Context, job *scheduler.Job[string]) error {
			mu.Lock()
			defer mu.Unlock()
			if starts = append(starts, clk.Now()); len(starts) <= failing {
				return errors.New("try again")
			}
			return runs.handle(ctx, job)
		}, scheduler.Rate(20, time.Second), scheduler.Backoff(3*time.Second, time.Hour))
	}
	// Time moves one slot for each start. A slot spent on a cancelled action would stall it.
	began := clk.Now()
	for slot := range due + failing {
		clk.Set(began.Add(time.Duration(slot) * interval))
		testkit.Eventually(t, fmt.Sprint("a start in slot ", slot), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(starts) > slot
		})
	}
	mu.Lock()
	defer mu.Unlock()
	for slot, at := range starts {
		equal(t, fmt.Sprint("the time of start ", slot), at.Sub(began), time.Duration(slot)*interval)
	}
	equal(t, "the number of keys that succeeded", runs.keys(), due)
}
