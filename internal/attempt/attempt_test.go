package attempt_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	token   = attempt.Token{Kind: "k", Key: "key", Claim: "first"}
	unknown eventlog.Record
	success = rules.Finish{Ending: rules.EndSuccess}
)

// process stands for one more process, with its own cache.
func process(t *testing.T, js jetstream.JetStream, lease time.Duration) attempt.Claims {
	e := engine.Of(testkit.Scheduler(t, js, scheduler.Config{Shards: 1}))
	return attempt.Claims{Store: e.Log, Guard: e.Guard, Conn: js.Conn(), Lease: lease}
}

// withDueAction starts a broker on which the token's key has an action that is due.
func withDueAction(t *testing.T) (jetstream.JetStream, eventlog.Record) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	return js, scheduleNow(t, process(t, js, 0), token.Key)
}

func scheduleNow(t *testing.T, c attempt.Claims, key string) eventlog.Record {
	record, _, err := c.Store.Execute(t.Context(), token.Kind, key, rules.Schedule{
		ID: "id", Stamp: rules.Stamp{IssuedAt: c.Store.Now(), Unstamped: true}, When: rules.After(0), Payload: []byte("payload"),
	})
	testkit.Check(t, err)
	testkit.Eventually(t, "the action is due", func() bool { return c.Store.Now().After(record.Timeline.RunAt()) })
	return record
}

func wantState(t *testing.T, c attempt.Claims, key string, want action.State) {
	t.Helper()
	if got, _ := testkit.Must(c.Store.Last(t.Context(), token.Kind, key))(t).Timeline.Action("id"); got.State != want {
		t.Fatalf("%s is %s, want %s", key, got.State, want)
	}
}

func TestEachStepWorksInAnotherProcessFromTheTokenAlone(t *testing.T) {
	js, _ := withDueAction(t)
	testkit.Must(process(t, js, time.Minute).Claim(t.Context(), token, unknown, rules.Start{}))(t)
	var sent attempt.Token
	testkit.Check(t, json.Unmarshal(testkit.Must(json.Marshal(token))(t), &sent))

	renewed := testkit.Must(process(t, js, time.Hour).Renew(t.Context(), sent, unknown, rules.Progress{Data: []byte("half")}))(t)
	last := process(t, js, time.Minute)
	held, _ := renewed.Timeline.Attempt(sent.Claim)
	if input := testkit.Must(history.Load(t.Context(), last.Store, renewed, held))(t); string(input.Progress) != "half" || held.LeaseUntil.Sub(renewed.At) != time.Hour {
		t.Fatalf("the renewal at %s saved %q, with a lease until %s", renewed.At, input.Progress, held.LeaseUntil)
	}
	testkit.Must(last.Finish(t.Context(), sent, unknown, success))(t)
	wantState(t, last, token.Key, action.StateCompleted)
}

func TestTheClaimsTermsHoldWhereverItIsFinished(t *testing.T) {
	js, _ := withDueAction(t)
	testkit.Must(process(t, js, time.Minute).Claim(t.Context(), token, unknown, rules.Start{MaxAttempts: 1}))(t)
	other := process(t, js, time.Minute)
	testkit.Must(other.Finish(t.Context(), token, unknown, rules.Finish{Ending: rules.EndError, Error: "no"}))(t)
	wantState(t, other, token.Key, action.StateFailed)
}

func TestAKnownRecordNeverChangesTheResult(t *testing.T) {
	js, outdated := withDueAction(t)
	c := process(t, js, time.Minute)
	ofAnotherKey := scheduleNow(t, c, "other")
	testkit.Must(c.Claim(t.Context(), token, ofAnotherKey, rules.Start{}))(t)
	wantState(t, c, token.Key, action.StateStarted)

	second := attempt.Token{Kind: token.Kind, Key: token.Key, Claim: "second"}
	if _, err := process(t, js, time.Minute).Claim(t.Context(), second, outdated, rules.Start{}); !errors.Is(err, rules.ErrNothingDue) {
		t.Fatalf("a second claim gave %v", err)
	}
	testkit.Must(process(t, js, time.Minute).Finish(t.Context(), token, outdated, success))(t)
}

func TestARefusedStepReturnsAtOnceAndWritesNothing(t *testing.T) {
	js, _ := withDueAction(t)
	worker, other := process(t, js, time.Microsecond), process(t, js, time.Minute)
	claimed := testkit.Must(worker.Claim(t.Context(), token, unknown, rules.Start{}))(t)
	takenBack, _, err := other.Store.Execute(t.Context(), token.Kind, token.Key, rules.Upkeep{})
	testkit.Check(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := worker.Renew(ctx, token, claimed, rules.Progress{}); !errors.Is(err, rules.ErrLeaseLost) {
		t.Errorf("a late renewal gave %v", err)
	}
	if _, err := worker.Finish(ctx, token, claimed, success); !errors.Is(err, rules.ErrLeaseLost) {
		t.Errorf("a late finish gave %v", err)
	}
	_, err = worker.Finish(ctx, token, claimed, rules.Finish{Ending: "odd"})
	if _, ok := errors.AsType[*action.InputError](err); !ok {
		t.Errorf("an unknown ending gave %v", err)
	}
	if last := testkit.Must(other.Store.Last(t.Context(), token.Kind, token.Key))(t); last.Seq != takenBack.Seq || ctx.Err() != nil {
		t.Errorf("the last record is %d, want %d; the context's error is %v", last.Seq, takenBack.Seq, ctx.Err())
	}
}

func TestARunningHandlerLearnsAtItsNextRenewal(t *testing.T) {
	for name, test := range map[string]struct {
		command func(now time.Time) rules.Command
		cause   error
		state   action.State
	}{
		"of a forced cancel": {func(now time.Time) rules.Command { return rules.Cancel{Stamp: rules.Stamp{IssuedAt: now}, Force: true} }, attempt.ErrStopped, action.StateAborted},
		"of a lost lease": {func(time.Time) rules.Command {
			return rules.Finish{Ending: rules.EndPermanent}
		}, rules.ErrLeaseLost, action.StateFailed},
	} {
		t.Run(name, func(t *testing.T) {
			js, seen := withDueAction(t)
			other := process(t, js, time.Hour)
			r := &attempt.Runner{
				Claims: process(t, js, time.Hour), Clock: clock.NewFake(time.Now()), Logger: testkit.Logger(t),
				Telemetry: testkit.Must(telemetry.New("default", otel.GetTracerProvider(), otel.GetMeterProvider()))(t),
			}
			command := test.command(other.Store.Now())
			var cause error
			r.Do = func(ctx context.Context, _ *attempt.Running) error {
				if _, _, err := other.Store.Execute(ctx, token.Kind, token.Key, command); err != nil {
					return err
				}
				r.RenewNow(token.Key)
				<-ctx.Done()
				cause = context.Cause(ctx)
				return cause
			}
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			afterClaim := func(claimed eventlog.Record, err error) {
				testkit.Check(t, err)
				if finish, ok := command.(rules.Finish); ok {
					finish.Claim = claimed.Events[0].Lease.Claim
					command = finish
				}
			}
			r.Run(ctx, t.Context(), seen, attempt.Hooks{AfterClaim: afterClaim, BeforeStart: func(context.Context) error { return nil }, AfterHandler: func() {}})
			if !errors.Is(cause, test.cause) {
				t.Errorf("the handler's context ended with %v, want %v", cause, test.cause)
			}
			wantState(t, other, token.Key, test.state)
		})
	}
}
