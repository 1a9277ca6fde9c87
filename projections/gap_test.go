package projections_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// completeAndForget runs 20 actions, and waits until the retention has removed them.
func completeAndForget(t *testing.T, env *schedulertest.Env, name string) {
	t.Helper()
	kind := define(t, env.Scheduler(), name)
	testkit.Check(t, kind.Handle(succeed))
	scheduleKeys(t, kind, "k", 20, time.Minute)
	env.Advance(time.Minute)
	forgetAll(t, env)
}

func forgetAll(t *testing.T, env *schedulertest.Env) {
	t.Helper()
	awaitCut := testkit.MarkLog(t, env.Scheduler())
	env.Advance(2 * retention)
	awaitCut()
}

// hearLater lets the group hear one new event in every shard, and stops it.
func hearLater(t *testing.T, env *schedulertest.Env, config projections.GroupConfig) {
	t.Helper()
	group := testkit.Must(projections.NewGroup(env.Scheduler().Store(), config))(t)
	stop := testkit.Run(t, group.Run)
	kind := define(t, env.Scheduler(), "later")
	scheduleKeys(t, kind, "k", 20, time.Hour)
	for _, key := range keysOf("k", 20) {
		testkit.Must(kind.Cancel(t.Context(), key, scheduler.Force()))(t)
	}
	testkit.Check(t, group.Sync(bounded(t)))
	stop()
}

func TestAGroupThatWasDownPastTheRetentionFailsOnce(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	var l listener
	config := projections.GroupConfig{Name: "g", Handle: l.handle}
	hearLater(t, env, config)
	completeAndForget(t, env, "job")

	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	err := testkit.Must(projections.NewGroup(env.Scheduler().Store(), config))(t).Run(ctx)
	if _, told := errors.AsType[*eventstore.GapError](err); !told {
		t.Fatalf("Run returned %v, want a gap", err)
	}
	before := len(l.heard())
	hearLater(t, env, config)
	if heard := len(l.heard()) - before; heard != 40 {
		t.Errorf("the next run heard %d events, want 40", heard)
	}
}

func TestHandleGapIsToldEvenIfTheGroupHadHeardNothing(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Retention: retention, Shards: 1}})
	var l listener
	var calls atomic.Int64
	config := projections.GroupConfig{Name: "g", Handle: l.handle}
	config.HandleGap = func(_ context.Context, gap *eventstore.GapError) error {
		if gap.Shard != 0 || gap.First != 1 || gap.Last < 60 || len(l.heard()) > 0 {
			t.Errorf("the gap is %+v, and came after %d events", gap, len(l.heard()))
		}
		if calls.Add(1) == 1 {
			return errors.New("not yet")
		}
		return nil
	}
	stop := join(t, env.Scheduler().Store(), config)
	testkit.Eventually(t, "the group has begun", func() bool {
		bucket, err := env.JetStream().KeyValue(t.Context(), "UNLESS_default_GROUPS")
		if err == nil {
			_, err = bucket.Get(t.Context(), "place.g.0")
		}
		return err == nil
	})
	stop()
	completeAndForget(t, env, "job")

	hearLater(t, env, config)
	hearLater(t, env, config)
	if calls.Load() != 2 || len(l.heard()) != 80 {
		t.Errorf("HandleGap had %d calls and Handle %d events, want 2 and 80", calls.Load(), len(l.heard()))
	}
}

func TestAGroupThatIsNewOrHadHeardAllHasNoGap(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	completeAndForget(t, env, "job")
	var l listener
	config := projections.GroupConfig{Name: "g", Handle: l.handle}
	hearLater(t, env, config)
	forgetAll(t, env)
	hearLater(t, env, config)
}

func TestATailIsToldOfAGapAndCanGoOn(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Retention: retention, Shards: 1}})
	enough := errors.New("enough")
	var first eventstore.Record
	readOne := func(after eventstore.Position) error {
		return env.Scheduler().Store().Tail(bounded(t), 0, after, func(record eventstore.Record) error {
			first = record
			return enough
		})
	}
	scheduleKeys(t, define(t, env.Scheduler(), "far"), "k", 1, 1000*time.Hour)
	checkIs(t, readOne(eventstore.Position{}), enough)
	completeAndForget(t, env, "job")

	gap, told := errors.AsType[*eventstore.GapError](readOne(first.Position()))
	if !told {
		t.Fatal("the tail passed the gap in silence")
	}
	checkIs(t, readOne(gap.Next), enough)
	checkIs(t, readOne(eventstore.Position{}), enough)
}

func checkIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestAModelIsToldOfAGapInAShardThatWasEmpty(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	store := env.Scheduler().Store()
	far := define(t, env.Scheduler(), "far")
	scheduleKeys(t, far, "k", 1, 1000*time.Hour)
	model := new(mirror).catchUp(t, store)
	known := testkit.Must(store.Last(t.Context(), "far", "k0"))(t).Shard

	// All that is missed lies in the shards of which the model has read nothing.
	for _, key := range keysOf("other", 20) {
		if testkit.Must(store.Last(t.Context(), "far", key))(t).Shard != known {
			testkit.Must(far.Schedule(t.Context(), key, 0, scheduler.After(time.Hour)))(t)
			testkit.Must(far.Cancel(t.Context(), key))(t)
		}
	}
	env.Advance(2 * retention)
	testkit.Eventually(t, "another shard is cut", func() bool {
		return testkit.Must(testkit.Engine(env.Scheduler()).Floor(t.Context(), (known+1)%store.Shards()))(t).Seq > 1
	})
	if !model.catchUp(t, store).missed {
		t.Error("the model was not told")
	}
}

func keysOf(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, prefix+strconv.Itoa(i))
	}
	return keys
}
