package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestActionsThatFallDueWhileTheBrokerIsStoppedRunUnaided(t *testing.T) {
	t.Parallel()
	n, clk := startNode(t, &server.Options{JetStream: true}), fakeTime()
	way := newDoor(n)
	p := open(t, connect(t, "", nats.InProcessServer(way)), clk, scheduler.Config{})
	runs := newTally(t, clk.Now)
	p.work(runs.handle)
	// Some are in memory when the broker stops, and some in TIMERS.
	keys := p.scheduleMany("key", 500, func(i int) time.Duration { return time.Duration(i+1) * 100 * time.Millisecond })
	p.settle()
	testkit.Check(t, p.Health(t.Context()))

	n.stop()
	clk.Set(clk.Now().Add(time.Minute))
	testkit.Eventually(t, "health shows the outage", func() bool {
		return strings.Contains(fmt.Sprint(p.Health(t.Context())), "the broker is not reachable")
	})
	outage, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err := p.jobs.Schedule(outage, "refused", "refused", scheduler.After(0))
	wantError(t, err, "nothing was recorded")
	equal(t, "whether the error is the context's", errors.Is(err, context.DeadlineExceeded), true)

	n.start(t)
	way.leadTo(n)
	runs.await(len(keys))
	p.settle()
	runs.wantOnce(keys...)
	testkit.Eventually(t, "health returns", func() bool { return p.Health(t.Context()) == nil })
}

func TestRunReturnsAnErrorWhenTheConnectionIsClosedForGood(t *testing.T) {
	t.Parallel()
	js := connect(t, startNode(t, &server.Options{JetStream: true}).ClientURL())
	p, returned := open(t, js, fakeTime(), scheduler.Config{}), make(chan error, 1)
	go func() { returned <- p.Run(t.Context()) }()
	p.settle()
	js.Conn().Close()
	equal(t, "whether the error names the connection", errors.Is(testkit.Receive(t, returned), nats.ErrConnectionClosed), true)
	wantError(t, p.Health(t.Context()), "CLOSED")
}

// deafened is a process whose answers from the broker can be lost, beside one that sees the truth.
type deafened struct {
	*process
	proxy     *faultproxy.Proxy
	witness   *process
	witnessJS jetstream.JetStream
}

func newDeafened(t *testing.T) deafened {
	t.Helper()
	n, clk := startNode(t, &server.Options{JetStream: true}), fakeTime()
	js, proxy := connectByProxy(t, n)
	direct := connect(t, n.ClientURL())
	return deafened{process: open(t, js, clk, scheduler.Config{}), proxy: proxy, witness: open(t, direct, clk, scheduler.Config{}), witnessJS: direct}
}

// loseAnswer gives a command whose write lands unheard. Then meanwhile runs, and the network heals.
func loseAnswer[T any](d deafened, key string, lands action.EventType, command func() (T, error), meanwhile func()) (result T, err error) {
	d.t.Helper()
	before, returned := d.witness.countEvents(key, lands), make(chan struct{})
	d.proxy.SwallowAnswers()
	go func() {
		defer close(returned)
		result, err = command()
	}()
	testkit.Eventually(d.t, "the write lands", func() bool { return d.witness.countEvents(key, lands) > before })
	meanwhile()
	d.proxy.Heal()
	testkit.Receive(d.t, returned)
	return result, err
}

func TestACallerWhoseAnswerIsLostGetsTheTrueOutcome(t *testing.T) {
	t.Parallel()
	t.Run("a schedule that is cancelled meanwhile", func(t *testing.T) {
		t.Parallel()
		d := newDeafened(t)
		made, err := loseAnswer(d, "key", action.TaskScheduled, func() (scheduler.ScheduleResult, error) {
			return d.jobs.Schedule(t.Context(), "key", "key", scheduler.After(day))
		}, func() { d.witness.cancel("key") })
		testkit.Check(t, err)
		equal(t, "the outcome", made.Outcome, action.Scheduled)
		equal(t, "the number of schedules", d.witness.countEvents("key", action.TaskScheduled), 1)
		equal(t, "the state", d.witness.await(made.Action).State, action.StateCancelled)
	})
	t.Run("a bulk load", func(t *testing.T) {
		t.Parallel()
		d := newDeafened(t)
		results, err := loseAnswer(d, "b", action.TaskScheduled, func() ([]scheduler.ItemResult, error) {
			return d.jobs.ScheduleMany(t.Context(), []scheduler.Item[string]{{Key: "a", When: scheduler.After(day)}, {Key: "b", When: scheduler.After(day)}})
		}, func() { d.witness.cancel("b") })
		testkit.Check(t, err)
		for i, key := range []string{"a", "b"} {
			equal(t, "the outcome", results[i].Outcome, action.Scheduled)
			equal(t, "the number of schedules", d.witness.countEvents(key, action.TaskScheduled), 1)
		}
	})
	t.Run("a cancel that is followed by a new schedule", func(t *testing.T) {
		t.Parallel()
		d := newDeafened(t)
		d.schedule("key", scheduler.After(day))
		result, err := loseAnswer(d, "key", action.TaskCancelled, func() (scheduler.CancelResult, error) {
			return d.jobs.Cancel(t.Context(), "key")
		}, func() { d.witness.schedule("key", scheduler.After(2*day)) })
		testkit.Check(t, err)
		equal(t, "the outcome", result.Outcome, action.Cancelled)
		equal(t, "the state of the later action", d.witness.timeline("key").Actions[1].State, action.StateWaiting)
	})
	t.Run("a completion", func(t *testing.T) {
		t.Parallel()
		d := newDeafened(t)
		runs := newTally(t, d.Now)
		d.work(func(ctx context.Context, job *scheduler.Job[string]) error {
			d.proxy.SwallowAnswers()
			return runs.handle(ctx, job)
		})
		equal(t, "the state", d.witness.await(d.witness.schedule("key", scheduler.After(0))).State, action.StateCompleted)
		d.proxy.Heal()
		d.jump(time.Hour)
		runs.wantOnce("key")
		equal(t, "the number of completions", d.witness.countEvents("key", action.TaskCompleted), 1)
		equal(t, "whether the worker took its result for lost", d.log.has("was not recorded"), false)
	})
}

func TestACallerWhoGivesUpInDoubtCanRepeatSafely(t *testing.T) {
	t.Parallel()
	d := newDeafened(t)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	_, err := loseAnswer(d, "key", action.TaskScheduled, func() (scheduler.ScheduleResult, error) {
		return d.jobs.Schedule(ctx, "key", "key", scheduler.After(day), scheduler.Mode(action.ModeAdd))
	}, giveUp)
	doubt, ok := errors.AsType[*scheduler.UnknownOutcomeError](err)
	if !ok {
		t.Fatalf("got the error %v, want an unknown outcome", err)
	}
	again := testkit.Must(d.jobs.Schedule(t.Context(), "key", "key", scheduler.After(day),
		scheduler.Mode(action.ModeAdd), scheduler.ID(doubt.ID), scheduler.IssuedAt(doubt.IssuedAt)))(t)
	equal(t, "the outcome of the repeat", again.Outcome, action.Duplicate)
	equal(t, "the number of actions", len(d.witness.timeline("key").Actions), 1)
}

func TestAWriteInDoubtEndsWhenItsTimelineIsRemovedMeanwhile(t *testing.T) {
	t.Parallel()
	d := newDeafened(t)
	d.schedule("key", scheduler.After(day))
	// With no deadline, as a worker writes. It holds the key's lock for as long as it is in doubt.
	_, err := loseAnswer(d, "key", action.TaskCancelled, func() (rules.Decision, error) {
		_, decision, err := testkit.Engine(d.Scheduler).Execute(t.Context(), "job", "key", rules.Cancel{Stamp: rules.Stamp{IssuedAt: d.Now()}})
		return decision, err
	}, func() {
		testkit.Run(t, d.witness.Run)
		d.witness.jump(8 * day)
		awaitRecords(t, d.witnessJS, 0)
	})
	wantError(t, err, "may or may not have been recorded")
	d.schedule("key", scheduler.After(day))
}

// The broker stops looking for a header if an earlier value holds its name twice in a row.
func TestUsersTextCannotHideTheConditionOfAWrite(t *testing.T) {
	const rounds = 20
	trap := strings.Repeat(jetstream.ExpectedLastSubjSeqHeader, 2)
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceState: testkit.Must(trace.ParseTraceState("trap=" + trap))(t),
	}))
	js, clk := newBroker(t), fakeTime()
	// Each process writes on a state that it has cached, and that the others have overtaken.
	worker := open(t, js, clk, scheduler.Config{})
	worker.work(func(context.Context, *scheduler.Job[string]) error { return scheduler.Permanent(errors.New(trap)) })
	var writers sync.WaitGroup
	for i := range 2 {
		p := open(t, js, clk, scheduler.Config{})
		writers.Go(func() {
			for round := range rounds {
				_, scheduleErr := p.jobs.Schedule(ctx, trap, trap, scheduler.At(p.Now().Add(-time.Duration(2*round+i)*time.Second)), scheduler.ID(fmt.Sprint(trap, i, round)))
				_, cancelErr := p.jobs.Cancel(ctx, trap, scheduler.Reason(trap))
				if err := errors.Join(scheduleErr, cancelErr); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	worker.settle()

	history := testkit.Must(worker.Store().History(t.Context(), "job", trap))(t)
	equal(t, "the number of records in the chain", uint64(len(history)), usageOf(t, js, allLogs).messages)
	equal(t, "the number of schedules", worker.countEvents(trap, action.TaskScheduled), 2*rounds)
	equal(t, "whether an error was recorded", worker.countEvents(trap, action.TaskFailed) > 0, true)
	log := stream(t, js, fmt.Sprint("LOG_", history[0].Shard))
	for _, record := range history {
		for name, values := range testkit.Must(log.GetMsg(t.Context(), record.Seq))(t).Header {
			if strings.Contains(strings.Join(values, ""), trap) {
				t.Fatalf("the header %s holds users' text: %q", name, values)
			}
		}
	}
}
