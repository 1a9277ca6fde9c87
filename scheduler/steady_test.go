package scheduler_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/timers"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/scheduler"
)

const flowGap = 2 * time.Millisecond

func steadily(i int) scheduler.When { return scheduler.After(time.Duration(i+1) * flowGap) }

func TestASteadyFlowRunsOnTimeWithFewWritesToReady(t *testing.T) {
	t.Parallel()
	const actions = 250
	env, k := onFakeTime(t)
	start := k.s.Now()
	k.handle(succeed).addMany("key", actions, steadily)
	env.Advance(time.Second)
	for i := range actions {
		k.wantRunsAt("key"+strconv.Itoa(i), start, time.Duration(i+1)*flowGap)
	}
	ready := testkit.Must(env.JetStream().Stream(t.Context(), "UNLESS_default_READY"))(t).CachedInfo()
	if stored := ready.State.LastSeq + 1 - ready.Config.FirstSeq; stored > actions/2 {
		t.Fatalf("READY stored %d messages for %d actions", stored, actions)
	}
}

func TestAPauseFromElsewhereStopsASteadyFlowAtOnce(t *testing.T) {
	t.Parallel()
	const before, after = 120, 30
	env, k := onFakeTime(t)
	remote := define(t, testkit.Scheduler(t, env.JetStream(), scheduler.Config{}), "k")
	k.handle(succeed).addMany("key", before+after, steadily)
	env.Advance(before * flowGap)
	testkit.Check(t, remote.Pause(remote.ctx()))
	env.Advance(time.Second)
	equal(t, "the number of runs while paused", len(k.starts()), before)

	testkit.Check(t, remote.Resume(remote.ctx()))
	env.Advance(time.Second)
	equal(t, "the number of runs", len(k.starts()), before+after)
}

func TestAHintThatAWorkerTookAndDidNotStartIsNotLost(t *testing.T) {
	for name, settle := range map[string]func(func(error)){
		"the process ends": func(func(error)) {},
		"the claim fails":  func(settled func(error)) { go settled(errors.New("no claim")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			k := s.open(scheduler.Config{}).handle(succeed)
			actions := k.addMany("key", 200, steadily)

			ns, h, err := broker.Open(t.Context(), s.broker.JetStream(), "default", broker.Settings{}, testkit.Logger(t))
			testkit.Check(t, err)
			var taken atomic.Int64
			keeper := timers.New(ns, timers.Handles{
				Conn: h.Conn, Logs: h.Logs, Timers: h.Timers, Checkpoints: h.Checkpoints, Control: h.Control, Labels: index.New(ns, h),
				Offer: func(_ hint.Hint, settled func(error)) bool {
					taken.Add(1)
					settle(settled)
					return true
				},
			}, s.clock, loss.New(ns, loss.Handles{Conn: h.Conn, Logs: h.Logs, Checkpoints: h.Checkpoints, Control: h.Control}))
			stop := testkit.Run(t, keeper.Run)
			rests := func() bool {
				resting, _, _ := keeper.Rest(context.Background())
				return resting
			}
			for taken.Load() == 0 && s.clock.Now().Before(actions[len(actions)-1].DueAt) {
				testkit.Eventually(t, "the timekeeper rests", func() bool { return taken.Load() > 0 || rests() })
				s.jump(flowGap)
			}
			if taken.Load() == 0 {
				t.Fatal("no hint was offered")
			}
			stop()

			s.jump(time.Second)
			k.start()
			for _, a := range actions {
				k.await(a, action.StateCompleted)
			}
		})
	}
}

func TestHintsThatWaitBehindClaimsGoToAnotherWorkerOnceHandlersKeepTheSlots(t *testing.T) {
	t.Parallel()
	const steady, burst, slots = 200, 40, 2
	s, stuck := newSite(t), newGate()
	defer stuck.open()
	first := s.open(scheduler.Config{}).handle(func(ctx context.Context, j *job) error {
		if j.Payload == "burst" {
			return stuck.block(ctx, j)
		}
		return nil
	}, scheduler.Concurrency(slots))
	flow := first.addMany("key", steady, steadily)
	first.addMany("burst", burst, allAfter(time.Second))
	first.start()
	for _, a := range flow {
		s.jump(flowGap)
		first.await(a, action.StateCompleted)
	}
	s.clock.Set(flow[0].IssuedAt.Add(time.Second))
	testkit.Receive(t, stuck.entered)

	second := s.open(scheduler.Config{}).handle(succeed)
	ready := testkit.Must(s.broker.JetStream().Stream(t.Context(), "UNLESS_default_READY"))(t)
	testkit.Eventually(t, "READY has the hints that got no slot", func() bool {
		var hints []hint.Hint
		state := testkit.Must(ready.Info(t.Context()))(t).State
		for seq := state.FirstSeq; seq <= state.LastSeq; seq++ {
			if msg, err := ready.GetMsg(t.Context(), seq); err == nil {
				hints = append(hints, testkit.Must(hint.Decode(msg.Data, 2))(t)...)
			}
		}
		return len(hints) >= burst-slots
	})
	second.start()
	testkit.Eventually(t, "the second worker runs them", func() bool { return len(second.starts()) == burst-slots })
}

// A hint that is dropped comes again only after five seconds.
func TestAHintThatIsOnItsWayAsItsPullExpiresIsNotDropped(t *testing.T) {
	t.Parallel()
	server := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	proxy := testkit.Must(faultproxy.Start(strings.TrimPrefix(server.URL(), "nats://")))(t)
	t.Cleanup(proxy.Close)
	conn := testkit.Must(nats.Connect(proxy.Addr()))(t)
	t.Cleanup(conn.Close)
	near := define(t, testkit.Scheduler(t, server.JetStream(), scheduler.Config{Shards: 1}), "k")
	near.start()
	other := define(t, near.s, "other").handle(succeed)
	other.await(other.add("the near process keeps the time", "", 0), action.StateCompleted)
	far := define(t, testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{}), "k").handle(succeed, scheduler.Concurrency(256))
	far.start()
	near.await(near.add("the far process pulls", "", 0), action.StateCompleted)

	proxy.Delay(175 * time.Millisecond)
	defer proxy.Delay(0)
	for _, a := range near.addMany("key", 55, func(i int) scheduler.When { return scheduler.After(time.Duration(i) * 80 * time.Millisecond) }) {
		near.await(a, action.StateCompleted)
	}
	ready := testkit.Must(server.JetStream().Stream(t.Context(), "UNLESS_default_READY"))(t)
	var deliveries uint64
	for consumer := range ready.ListConsumers(t.Context()).Info() {
		deliveries += consumer.Delivered.Consumer
	}
	equal(t, "the number of deliveries", deliveries, ready.CachedInfo().State.LastSeq+1-ready.CachedInfo().Config.FirstSeq)
}
