package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestASecondSendGetsItsFullWindow(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	// The windows put the first timer in memory, and in ever coarser buckets on disk.
	for _, window := range []time.Duration{10 * time.Second, 10 * time.Minute, 10 * time.Hour, 100 * day} {
		key, start, undoneAt := window.String(), env.Now(), window/10*8
		k.add(key, "first", window)
		env.Advance(undoneAt)
		k.cancel(action.Cancelled, key)
		k.add(key, "second", window)
		env.Advance(2 * window)
		k.wantRuns(key, "second")
		k.wantRunsAt(key, start, undoneAt+window)
	}
}

func TestStampsDecideWhateverTheOrderOfArrival(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	start := env.Now()
	env.Advance(9 * time.Minute)
	stamp := func(d time.Duration) scheduler.StampOption { return scheduler.IssuedAt(start.Add(d)) }

	var orders []string
	for _, order := range []string{"1c2", "12c", "c12", "c21", "21c", "2c1"} {
		orders = append(orders, order)
		for _, repeated := range order {
			for i := range len(order) + 1 {
				orders = append(orders, order[:i]+string(repeated)+order[i:])
			}
		}
	}
	slices.Sort(orders)
	orders = slices.Compact(orders)
	fireTimes := map[string]scheduler.When{"delay ": scheduler.After(10 * time.Minute), "fixed ": scheduler.At(start.Add(18 * time.Minute))}
	for name, when := range fireTimes {
		for _, order := range orders {
			for _, command := range order {
				switch key := name + order; command {
				case '1':
					testkit.Must(k.Schedule(t.Context(), key, "first", when, stamp(0)))(t)
				case 'c':
					testkit.Must(k.Cancel(t.Context(), key, stamp(8*time.Minute)))(t)
				case '2':
					testkit.Must(k.Schedule(t.Context(), key, "second", when, stamp(8*time.Minute+time.Microsecond)))(t)
				}
			}
		}
	}
	env.Advance(time.Hour)
	for name := range fireTimes {
		for _, order := range orders {
			k.wantRuns(name+order, "second")
		}
	}
}

func TestACancelThatOvertakesItsScheduleStillWins(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	heard := make(chan action.Event, 10)
	shard := testkit.Must(k.s.Store().Last(t.Context(), "k", "mail"))(t).Shard
	testkit.Run(t, func(ctx context.Context) error {
		err := k.s.Store().Tail(ctx, shard, eventstore.Position{}, func(record eventstore.Record) error {
			for _, event := range record.Events {
				if event.Type == action.TaskCancelled {
					heard <- event
				}
			}
			return nil
		})
		if ctx.Err() != nil {
			return nil
		}
		return err
	})

	equal(t, "the number of answers", len(k.cancel(action.Registered, "mail", scheduler.ID("x1"), scheduler.Reason("oops")).Actions), 0)
	env.Advance(time.Second)
	first := k.schedule(action.Cancelled, "mail", "one", scheduler.After(time.Minute), scheduler.ID("x1")).Action
	k.add("mail", "two", time.Minute, scheduler.ID("x2"))
	env.Advance(time.Hour)

	k.await(first, action.StateCancelled)
	k.wantRuns("mail", "two")
	event := testkit.Receive(t, heard)
	equal(t, "what the subscriber heard", event.ActionID+" "+event.Reason, "x1 oops")
}

func TestACancelAndAStartNeverBothWin(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	// The cancels come from another process, so only the broker can order them against the starts.
	worker, caller := site.open(scheduler.Config{}).handle(succeed), site.open(scheduler.Config{})
	stop := worker.start()
	const rounds, perRound = 10, 200
	offsets := []time.Duration{-50 * time.Millisecond, -time.Microsecond, 0, time.Microsecond, 50 * time.Millisecond}
	start := site.clock.Now()
	made := caller.addMany("race", rounds*perRound, func(i int) scheduler.When {
		return scheduler.At(start.Add(time.Duration(1+i/perRound) * time.Second))
	})

	outcomes := make([]action.Outcome, len(made))
	const perOffset = perRound / 5
	for from := 0; from < len(made); from += perOffset {
		offset := offsets[from/perOffset%len(offsets)]
		site.clock.Set(made[from].DueAt.Add(offset))
		var cancels sync.WaitGroup
		for i := from; i < from+perOffset; i++ {
			cancels.Go(func() {
				// Half were issued in time and travelled slowly. Once the action is due, either side may win.
				var stamp scheduler.CancelOption
				if i%2 == 0 {
					stamp = scheduler.IssuedAt(made[i].DueAt.Add(-time.Millisecond))
				}
				result, err := caller.Cancel(caller.ctx(), made[i].Key, stamp)
				outcomes[i] = result.Outcome
				if err != nil || offset < 0 && result.Outcome != action.Cancelled || offset >= 0 && stamp == nil && result.Outcome != action.TooLate {
					t.Errorf("a cancel %s after the fire time got %q, %v", offset, result.Outcome, err)
				}
			})
		}
		cancels.Wait()
	}
	for i, a := range made {
		if outcomes[i] != action.Cancelled {
			equal(t, "the outcome", outcomes[i], action.TooLate)
			worker.await(a, action.StateCompleted)
		}
	}
	stop()
	for i, a := range made {
		if outcomes[i] == action.Cancelled {
			worker.wantRuns(a.Key)
		} else {
			worker.wantRuns(a.Key, "race")
		}
	}
}

func TestCancelNeedsNoWorker(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	before, caller := site.open(scheduler.Config{}).handle(succeed), site.open(scheduler.Config{})
	stop := before.start()
	near, far := caller.add("near", "", time.Second), caller.add("far", "", time.Hour)
	caller.await(caller.add("warm", "", 0), action.StateCompleted)
	stop()

	caller.cancel(action.Cancelled, "near")
	caller.cancel(action.Cancelled, "far")
	witness := caller.add("witness", "", time.Hour+time.Second)
	site.jump(2 * time.Hour)
	after := site.open(scheduler.Config{}).handle(succeed)
	stop = after.start()
	after.await(witness, action.StateCompleted)
	stop()
	for _, a := range []action.Action{near, far} {
		after.wantRuns(a.Key)
		after.wantHistory(a.Key, "TaskScheduled", "TaskCancelled")
	}
}

func TestAnOverdueActionIsJudgedByTheStampNotByTheQueue(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	g := newGate()
	k.handle(g.block, scheduler.Concurrency(1))
	k.add("blocker", "", 0)
	testkit.Receive(t, g.entered)
	for _, key := range []string{"plain", "stamped", "on the dot", "forced"} {
		k.add(key, key, 5*time.Second)
	}
	env.Jump(7 * time.Second)

	k.cancel(action.TooLate, "plain")
	k.cancel(action.Cancelled, "stamped", scheduler.IssuedAt(env.Now().Add(-3*time.Second)))
	k.cancel(action.TooLate, "on the dot", scheduler.IssuedAt(env.Now().Add(-2*time.Second)))
	k.cancel(action.Cancelled, "forced", scheduler.Force())
	g.open()
	env.Advance(time.Minute)
	k.wantRuns("plain", "plain")
	k.wantRuns("on the dot", "on the dot")
	k.wantRuns("stamped")
	k.wantRuns("forced")
}

// The fake clock stands still here, so it is the cancel that ends the context, and not a renewal of the lease.
func TestForceStopsARunningHandlerForGood(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	returns := map[string]error{"error": errHandler, "snooze": scheduler.Snooze(0), "permanent": scheduler.Permanent(errHandler), "success": nil}
	g, causes := newGate(), make(chan error, len(returns))
	worker, caller := site.open(scheduler.Config{}), site.open(scheduler.Config{})
	worker.handle(func(ctx context.Context, j *job) error {
		causes <- g.block(ctx, j)
		return returns[j.Payload]
	}, scheduler.Timeout(0)).start()

	for name, returned := range returns {
		key := "a key with spaces, " + name
		a := caller.add(key, name, 0)
		testkit.Receive(t, g.entered)
		caller.cancel(action.TooLate, key)
		caller.cancel(action.Stopping, key, scheduler.Force(), scheduler.Reason("enough"))
		wantError(t, testkit.Receive(t, causes), scheduler.ErrStopped)
		want := action.StateAborted
		if returned == nil {
			want = action.StateCompleted
		}
		caller.await(a, want)
		caller.cancel(action.TooLate, key, scheduler.Force())
		worker.wantRuns(key, name)
	}
}

func TestForceAbortsWhatIsRetryingOrParked(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(fail, scheduler.MaxAttempts(2), scheduler.Backoff(time.Hour, time.Hour))
	parked, retrying := k.add("parked", "x", 0), k.add("retrying", "x", 2*time.Hour)
	env.Advance(2 * time.Hour)
	equal(t, "the state", k.stored(parked).State, action.StateFailed)
	equal(t, "the state", k.stored(retrying).State, action.StateRetrying)
	for _, a := range []action.Action{parked, retrying} {
		k.cancel(action.TooLate, a.Key)
		k.cancel(action.Stopping, a.Key, scheduler.Force())
		k.await(a, action.StateAborted)
	}
	env.Advance(day)
	k.wantRuns("parked", "x", "x")
	k.wantRuns("retrying", "x")
}

func TestRepeatedCancelsAgreeAndCancelOnce(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	callers := []*probe{site.open(scheduler.Config{}), site.open(scheduler.Config{})}
	k := callers[0]
	stamps := map[string]scheduler.CancelOption{"unstamped": nil, "stamped": scheduler.IssuedAt(site.clock.Now())}
	for key, stamp := range stamps {
		k.add(key, "", time.Minute)
		var cancels sync.WaitGroup
		for i := range 10 {
			cancels.Go(func() {
				if result, err := callers[i%2].Cancel(k.ctx(), key, stamp); err != nil || result.Outcome != action.Cancelled {
					t.Errorf("%s: %q, %v", key, result.Outcome, err)
				}
			})
		}
		cancels.Wait()
	}
	site.jump(time.Hour)
	for key, stamp := range stamps {
		k.cancel(action.Cancelled, key, stamp)
		k.wantHistory(key, append([]string{"TaskScheduled", "TaskCancelled"}, slices.Repeat([]string{"CancelRecorded"}, 10)...)...)
	}
}

// The clock does not move, so every command here gets the same stamp.
func TestAScheduleRightAfterACancelIsANewAction(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	k.cancel(action.Registered, "key")
	ids := map[string]bool{}
	const sends = 20
	for range sends - 1 {
		ids[k.add("key", "same", time.Minute).ID] = true
		k.cancel(action.Cancelled, "key")
	}
	last := k.add("key", "same", time.Minute)
	ids[last.ID] = true
	env.Advance(time.Hour)
	equal(t, "the number of distinct ids", len(ids), sends)
	k.wantRuns("key", "same")
	k.await(last, action.StateCompleted)
}

func TestCancelAnswersForEachActionThatItCovers(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	answers := func(result scheduler.CancelResult) []string {
		return each(result.Actions, func(a scheduler.Result) string { return fmt.Sprint(a.Action.ID, " ", a.Outcome, " ", a.Action.State) })
	}
	for i, id := range []string{"overdue", "next", "last"} {
		k.add("visit", id, time.Duration(i+1)*time.Hour, scheduler.ID(id))
	}
	env.Advance(90 * time.Minute)
	equalSlices(t, "by id", answers(k.cancel(action.Cancelled, "visit", scheduler.ID("next"))), []string{"next cancelled cancelled"})
	equalSlices(t, "by key", answers(k.cancel(action.TooLate, "visit")),
		[]string{"overdue too_late waiting", "next cancelled cancelled", "last cancelled cancelled"})

	k.handle(succeed)
	env.Advance(day)
	k.wantRuns("visit", "overdue")
	equalSlices(t, "afterwards", answers(k.cancel(action.TooLate, "visit", scheduler.ID("overdue"))), []string{"overdue too_late completed"})
}

func TestACancelSparesLaterSchedulesUnlessItSeals(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	earlier := scheduler.IssuedAt(env.Now().Add(-time.Second))
	k.add("open", "x", time.Hour)
	k.cancel(action.Registered, "open", earlier)
	k.add("paid", "x", time.Hour)
	k.cancel(action.Cancelled, "paid", earlier, scheduler.Seal())
	env.Advance(2 * time.Hour)
	k.schedule(action.Cancelled, "paid", "y", scheduler.After(time.Hour))
	env.Advance(2 * time.Hour)
	k.wantRuns("open", "x")
	k.wantRuns("paid")
}

func TestGraceLetsASlowCancelWinButKeepsTheCutOff(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Grace(5*time.Second))
	k.handle(succeed)
	start := env.Now()
	k.add("slow cancel", "", 10*time.Second)
	k.add("late cancel", "", 10*time.Second)
	k.schedule(action.Scheduled, "late schedule", "", scheduler.At(start.Add(-time.Hour)))
	env.Advance(14 * time.Second)
	k.cancel(action.Cancelled, "slow cancel", scheduler.IssuedAt(start.Add(9*time.Second)))
	k.cancel(action.TooLate, "late cancel", scheduler.IssuedAt(start.Add(11*time.Second)))
	env.Advance(time.Minute)
	k.wantRuns("slow cancel")
	k.wantRunsAt("late cancel", start, 15*time.Second)
	k.wantRunsAt("late schedule", start, 5*time.Second)
}
