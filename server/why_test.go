package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func (r *rig) handleReturning(kind string, result error, options ...scheduler.HandleOption) {
	handler := func(context.Context, *job) error { return result }
	testkit.Check(r.t, testkit.Must(r.server.kind(kind))(r.t).Handle(handler, options...))
}

// scheduleAs gives the action an id, by which [rig.expectWhy] finds it.
func (r *rig) scheduleAs(kind, key, id, fields string) wire.Action {
	r.t.Helper()
	body := fmt.Sprintf(`{"kind": %q, "key": %q, "id": %q, %s}`, kind, key, id, fields)
	return *post[wire.ScheduleResult](r, "/v1/schedule", body).Action
}

func whyOf(actions []wire.Action, id string) wire.Why {
	i := slices.IndexFunc(actions, func(a wire.Action) bool { return a.ID == id })
	if i < 0 || actions[i].Why == nil {
		return wire.Why{}
	}
	return *actions[i].Why
}

// expectWhy also checks that the list and a wait say the same as the timeline.
func (r *rig) expectWhy(kind, key, id string, cause wire.Cause, text string) {
	r.t.Helper()
	var got wire.Why
	testkit.Eventually(r.t, fmt.Sprintf("%s has the cause %q", id, cause), func() bool {
		got = whyOf(r.timeline(kind, key).Actions, id)
		return got.Cause == cause
	})
	if !strings.Contains(got.Text, text) {
		r.t.Errorf("%s: the text is %q, and lacks %q", id, got.Text, text)
	}
	equal(r.t, "the list's why of "+id, whyOf(get[wire.Page](r, "/v1/actions?kind="+kind).Actions, id), got)
	awaited := get[wire.AwaitResult](r, fmt.Sprintf("/v1/await?kind=%s&key=%s&id=%s&wait=0s", kind, key, id))
	equal(r.t, "the wait's why of "+id, whyOf([]wire.Action{*awaited.Action}, id), got)
}

func second(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func TestAnActionSaysWhyItsTimeHasNotCome(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleReturning("mail", errors.New("refused"), scheduler.Backoff(time.Hour, time.Hour))
	r.handleReturning("sleepy", scheduler.Snooze(time.Hour))
	r.handle("quick")
	later := r.scheduleAs("mail", "later", "later", `"after": "9h"`)
	equal(t, "the cause in the answer", whyOf([]wire.Action{later}, "later").Cause, wire.CauseNotDue)
	r.scheduleAs("mail", "stopped", "stopped", `"after": "9h"`)
	post[wire.PauseResult](r, "/v1/pause", `{"kind": "mail", "key": "stopped", "for": "1h"}`)
	hour := r.Now().UTC().Add(5 * time.Hour).Hour()
	moved := r.scheduleAs("mail", "night", "night",
		fmt.Sprintf(`"after": "1s", "window": "%02d:00-%02[1]d:30", "tz": "UTC"`, hour))
	r.scheduleAs("mail", "grace", "grace", `"after": "1s", "grace": "1h"`)
	r.scheduleAs("mail", "two", "first", `"after": "1s"`)
	r.scheduleAs("mail", "two", "second", `"after": "2s", "mode": "add"`)
	r.scheduleAs("sleepy", "k", "sleepy", `"after": "1s"`)
	r.scheduleAs("quick", "k", "done", `"after": "1s"`)
	r.Advance(3 * time.Second)

	r.expectWhy("mail", "later", "later", wire.CauseNotDue, second(later.DueAt))
	r.expectWhy("mail", "stopped", "stopped", wire.CauseCountdownPaused, "paused until")
	r.expectWhy("mail", "night", "night", wire.CauseWindow, second(moved.DueAt))
	r.expectWhy("mail", "grace", "grace", wire.CauseGrace, "grace")
	r.expectWhy("mail", "two", "first", wire.CauseBackoff, second(r.timeline("mail", "two").Actions[0].NextAt))
	r.expectWhy("mail", "two", "second", wire.CauseEarlierAction, "earlier action")
	r.expectWhy("sleepy", "k", "sleepy", wire.CauseSnoozed, "put it off")
	r.expectWhy("quick", "k", "done", "", "")
}

func TestADueActionSaysWhatHoldsItUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("paused")
	r.handle("read")
	r.handleReturning("slow", nil, scheduler.Rate(1, 2*time.Minute))
	r.handleReturning("fair", nil, scheduler.TenantRate(1, time.Hour))
	r.handleReturning("busy", &attempt.SnoozeError{For: time.Hour, Holds: attempt.HoldKind})
	r.handleReturning("busy-tenant", &attempt.SnoozeError{For: time.Hour, Holds: attempt.HoldTenant})
	post[wire.PauseResult](r, "/v1/pause", `{"kind": "paused"}`)
	defer engine.Of(r.server.scheduler).CatchUp.Add(catchup.Source{
		Name:    "the outbox",
		Covers:  func(kind string) bool { return kind == "read" },
		CatchUp: func(context.Context) error { return errors.New("it is down") },
	})()
	for _, kind := range []string{"paused", "nobody", "read", "slow", "fair", "busy", "busy-tenant"} {
		r.scheduleAs(kind, "a", "a", `"after": "1s", "tenant": "acme"`)
		r.scheduleAs(kind, "b", "b", `"after": "2s", "tenant": "acme"`)
	}
	r.Advance(3 * time.Second)

	r.expectWhy("paused", "b", "b", wire.CausePaused, "The kind paused is paused.")
	r.expectWhy("nobody", "b", "b", wire.CauseUnhandled, "No process handles the kind nobody.")
	r.expectWhy("read", "b", "b", wire.CauseSource, "the outbox")
	r.expectWhy("slow", "b", "b", wire.CauseRate, "the kind's rate of one start every 2m")
	r.expectWhy("fair", "b", "b", wire.CauseRate, "one start every 1h for each tenant")
	r.expectWhy("busy", "b", "b", wire.CauseRetryAfter, "no action of the kind busy starts until")
	r.expectWhy("busy-tenant", "b", "b", wire.CauseRetryAfter, "no action of this tenant")
}

func TestABacklogIsNotBlamedOnARateThatHasRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	started, finish := make(chan struct{}, 4), make(chan struct{})
	defer close(finish)
	block := func(context.Context, *scheduler.Job[json.RawMessage]) error {
		started <- struct{}{}
		<-finish
		return nil
	}
	for kind, options := range map[string][]scheduler.HandleOption{
		"full":    {scheduler.Concurrency(1), scheduler.Rate(1000, time.Second)},
		"limited": {scheduler.FleetConcurrency(1)},
	} {
		testkit.Check(t, testkit.Must(r.server.kind(kind))(t).Handle(block, options...))
		r.scheduleAs(kind, "a", "a", `"after": "0s"`)
		testkit.Receive(t, started)
		r.scheduleAs(kind, "b", "b", `"after": "0s"`)
	}
	r.expectWhy("full", "a", "a", "", "")
	r.expectWhy("full", "b", "b", wire.CauseBacklog, "free worker")
	r.expectWhy("limited", "b", "b", wire.CauseConcurrency, "limit on concurrency")
}

func TestAnActionSaysWhyItNeverRan(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleReturning("mail", errors.New("refused"), scheduler.Backoff(time.Hour, time.Hour))
	r.handleFailing("broken")
	late := r.scheduleAs("nobody", "late", "late", `"after": "1s", "start_within": "5s", "give_up_after": "7s"`)
	r.scheduleAs("nobody", "steps", "step", `"sequence": [{"after": "1s"}, {"after": "5s"}]`)
	r.scheduleAs("mail", "tried", "tried", `"after": "1s", "give_up_after": "8s"`)
	r.scheduleAs("broken", "k", "failed", `"after": "1s"`)
	r.scheduleAs("mail", "twice", "old", `"after": "1h"`)
	r.scheduleAs("mail", "twice", "new", `"after": "2h"`)
	r.scheduleAs("mail", "taken", "taken", `"after": "1h"`)
	cancel := post[wire.CancelResult](r, "/v1/cancel", `{"kind": "mail", "key": "taken", "reason": "replaced"}`)
	equal(t, "the cause in the answer", whyOf([]wire.Action{*cancel.Actions[0].Action}, "taken").Cause, wire.CauseCancelled)
	series := `{"kind": "mail", "key": "series", "every": "6s", "start_within": "1h"}`
	paused := post[wire.ScheduleResult](r, "/v1/schedule", series).Action
	post[wire.PauseResult](r, "/v1/pause", `{"kind": "mail", "key": "series"}`)
	r.expectWhy("mail", "series", paused.ID, wire.CauseSeriesPaused, "unless that is resumed")
	r.Advance(2 * time.Second)
	r.expectWhy("mail", "tried", "tried", wire.CauseDeadline, "its deadline comes before its next attempt")
	r.Advance(8 * time.Second)

	r.expectWhy("nobody", "late", "late", wire.CauseDeadline,
		second(late.DueAt.Add(5*time.Second))+", which is 5s after its fire time (start_within)")
	r.expectWhy("nobody", "steps", "step-1", wire.CauseDeadline, "the next step fell due")
	r.expectWhy("mail", "tried", "tried", wire.CauseDeadline, "8s after its fire time (give_up_after)")
	r.expectWhy("broken", "k", "failed", wire.CauseFailed, "unless it is retried")
	r.expectWhy("mail", "twice", "old", wire.CauseReplaced, "later schedule")
	r.expectWhy("mail", "taken", "taken", wire.CauseCancelled, "cancelled")
	r.expectWhy("mail", "series", paused.ID, wire.CauseSeriesPaused, "was paused when it was due")
}

func TestAServerThatRunsNothingKnowsOfRatesAndHolds(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	worker := testkit.Scheduler(t, js, scheduler.Config{Shards: 1})
	slow := testkit.Must(scheduler.Define[json.RawMessage](worker, "slow"))(t)
	testkit.Check(t, slow.Handle(func(context.Context, *job) error { return nil }, scheduler.Rate(1, time.Hour)))
	testkit.Run(t, worker.Run)
	r := serve(t, testkit.Scheduler(t, js, scheduler.Config{Shards: 1}), Config{}, atRoot)
	r.scheduleAs("slow", "a", "a", `"after": "0s"`)
	get[wire.AwaitResult](r, "/v1/await?kind=slow&key=a")
	r.scheduleAs("slow", "b", "b", `"after": "0s"`)
	r.expectWhy("slow", "b", "b", wire.CauseRate, "one start every 1h")

	restored := []byte(`{"restored_to": "2026-01-01T00:00:00Z"}`)
	testkit.Must(r.server.worker().Control.Put(t.Context(), "hold.0", restored))(t)
	r.expectWhy("slow", "b", "b", wire.CauseHeld, "unless repair")
}
