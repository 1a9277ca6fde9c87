package carry_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/internal/cleaner/carry"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// steppingClock moves on by step just after its next reading.
type steppingClock struct {
	*clock.Fake
	step atomic.Int64
}

func (c *steppingClock) Now() time.Time {
	now := c.Fake.Now()
	if step := c.step.Swap(0); step != 0 {
		c.Set(now.Add(time.Duration(step)))
	}
	return now
}

func TestATimelineThatExpiresDuringItsCarryIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, embedded.SyncInterval)
	clk := &steppingClock{Fake: w.Clock}
	config := scheduler.Config{Shards: 1, Retention: time.Hour, Logger: testkit.Logger(t)}
	st := testkit.Engine(testkit.Must(testkit.Open(t.Context(), engine.Options{Clock: clk}, w.JS, config))(t))
	old := carry.OldRecords{w.Execute(st, "key", w.Schedule("a", action.ModeReplace, time.Minute))}
	last := w.Execute(st, "key", rules.Cancel{Stamp: rules.Stamp{IssuedAt: w.Clock.Now(), Unstamped: true}})
	if len(carry.Needed(st, old, last)) == 0 {
		t.Fatal("a cancelled action needs no carry within its retention")
	}

	clk.step.Store(int64(2 * time.Hour))
	if got := testkit.Must(carry.Forward(t.Context(), st, old, last))(t); got.Seq != last.Seq {
		t.Errorf("the expired timeline was written again, at sequence %d", got.Seq)
	}
}
