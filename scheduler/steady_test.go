package scheduler_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/labelindex"
	"github.com/unless/unless/internal/loss"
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
				Conn: h.Conn, Logs: h.Logs, Timers: h.Timers, Checkpoints: h.Checkpoints, Control: h.Control, Labels: labelindex.New(ns, h),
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
