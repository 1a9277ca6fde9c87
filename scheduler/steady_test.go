package scheduler_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const flowGap = 2 * time.Millisecond

func steadily(i int) scheduler.When { return scheduler.After(time.Duration(i+1) * flowGap) }

func TestASteadyFlowRunsOnTime(t *testing.T) {
	t.Parallel()
	const actions = 250
	env, k := onFakeTime(t)
	start := k.s.Now()
	k.handle(succeed).addMany("key", actions, steadily)
	env.Advance(time.Second)
	for i := range actions {
		k.wantRunsAt("key"+strconv.Itoa(i), start, time.Duration(i+1)*flowGap)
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
