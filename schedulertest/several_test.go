package schedulertest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

// timed defines a kind whose handler sends how long after the test's start it ran.
func timed(t *testing.T, env *schedulertest.Env, s *scheduler.Scheduler, ran chan time.Duration, options ...scheduler.HandleOption) *scheduler.Kind[string] {
	kind := testkit.Must(scheduler.Define[string](s, "timed"))(t)
	check(t, kind.Handle(func(context.Context, *scheduler.Job[string]) error {
		ran <- env.Now().Sub(time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC))
		return nil
	}, options...))
	return kind
}

func wantRuns(t *testing.T, ran chan time.Duration, want ...time.Duration) {
	t.Helper()
	if got := drain(ran); !slices.Equal(got, want) {
		t.Fatalf("the handlers ran at %v, want %v", got, want)
	}
}

func TestSchedulersShareTheClockAndTakeOverFromOneThatStops(t *testing.T) {
	env, ran := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Namespace: "shop"}}), make(chan time.Duration, 100)
	kind := timed(t, env, env.Scheduler(), ran)
	second := env.AddScheduler(scheduler.Config{})
	timed(t, env, second, ran)
	for i := range 6 {
		testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(i), "", scheduler.After(time.Duration(i+1)*time.Hour)))(t)
	}
	other := timed(t, env, env.AddScheduler(scheduler.Config{Namespace: "other"}), ran)
	testkit.Must(other.Schedule(t.Context(), "0", "", scheduler.After(time.Minute)))(t)
	env.Advance(2 * time.Hour)
	wantRuns(t, ran, time.Minute, time.Hour, 2*time.Hour)

	env.Stop(env.Scheduler())
	env.Advance(2 * time.Hour)
	wantRuns(t, ran, 3*time.Hour, 4*time.Hour)

	env.Stop(second)
	env.Advance(3 * time.Hour)
	wantRuns(t, ran)
	timed(t, env, env.AddScheduler(scheduler.Config{}), ran)
	env.Advance(0)
	wantRuns(t, ran, 7*time.Hour, 7*time.Hour)
}

func TestAdvanceKeepsARateThatSchedulersShare(t *testing.T) {
	env, ran := schedulertest.New(t, schedulertest.Config{}), make(chan time.Duration, 100)
	kind := timed(t, env, env.Scheduler(), ran, scheduler.Rate(1, time.Minute))
	timed(t, env, env.AddScheduler(scheduler.Config{}), ran, scheduler.Rate(1, time.Minute))
	for i := range 5 {
		testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(i), "", scheduler.After(0)))(t)
	}
	env.Advance(time.Hour)
	wantRuns(t, ran, 0, time.Minute, 2*time.Minute, 3*time.Minute, 4*time.Minute)
}

// Each completion is heard by a group, which schedules the next action through an outbox.
func TestAdvanceWaitsForOutboxesAndGroups(t *testing.T) {
	env, ran := schedulertest.New(t, schedulertest.Config{}), make(chan time.Duration, 100)
	db := testkit.Must(sql.Open("sqlite", t.TempDir()+"/db?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(off)"))(t)
	t.Cleanup(func() { check(t, db.Close()) })
	outbox := testkit.Must(sqltx.NewOutbox(t.Context(), env.Scheduler(), sqltx.SQLite(db), sqltx.OutboxConfig{}))(t)
	kind := testkit.Must(sqltx.Bind(outbox, timed(t, env, env.Scheduler(), ran)))(t)
	var heard, tries atomic.Int64
	scheduleNext := func(ctx context.Context, _ *projections.Event) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := kind.Schedule(ctx, tx, fmt.Sprint(heard.Add(1)), "", scheduler.After(time.Hour)); err != nil {
			return err
		}
		return tx.Commit()
	}
	group := testkit.Must(projections.NewGroup(env.Scheduler().Store(), projections.GroupConfig{
		Name: "next", Types: []action.EventType{action.TaskCompleted},
		Handle: func(ctx context.Context, event *projections.Event) error {
			if tries.Add(1)%2 == 1 {
				return errors.New("the wait for a retry keeps the group behind the scheduler")
			}
			return scheduleNext(ctx, event)
		},
	}))(t)
	testkit.Run(t, group.Run)
	check(t, scheduleNext(t.Context(), nil))

	env.WaitFor(outbox, group)
	env.Advance(4 * time.Hour)
	wantRuns(t, ran, time.Hour, 2*time.Hour, 3*time.Hour, 4*time.Hour)

	// A member that holds no shard goes by the places that the others have saved.
	idle := testkit.Must(projections.NewGroup(env.Scheduler().Store(), projections.GroupConfig{Name: "next", Handle: scheduleNext}))(t)
	env.Jump(time.Hour)
	testkit.Eventually(t, "the fifth action is completed", func() bool {
		return testkit.Must(env.Scheduler().Store().Last(t.Context(), "timed", "5"))(t).Actions[0].State == action.StateCompleted
	})
	check(t, idle.Sync(t.Context()))
	if heard.Load() != 6 {
		t.Errorf("after Sync the group had scheduled %d actions, want 6", heard.Load())
	}
}
