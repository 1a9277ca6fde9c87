package server

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestClaimsKeepToTheRate(t *testing.T) {
	for name, option := range map[string]scheduler.HandleOption{"kind": scheduler.Rate(1, 5*time.Second), "tenant": scheduler.TenantRate(1, 5*time.Second)} {
		t.Run(name, func(t *testing.T) {
			r := newPulled(t, option)
			r.due("a/1", "a/2", "a/3")
			for range 2 {
				r.finish(r.claim(1)[0], success)
				r.claimNone("the rate allows no more")
				r.Jump(5 * time.Second)
			}
			r.claim(1)
		})
	}
}

func TestAPausedKindGivesNoJobs(t *testing.T) {
	for _, key := range []string{"plain", "tenant/1"} {
		t.Run(key, func(t *testing.T) {
			r := newPulled(t)
			post[wire.PauseResult](r, "/v1/pause", `{"kind":"job"}`)
			r.due(key)
			r.claimNone("the kind is paused")
			post[wire.PauseResult](r, "/v1/resume", `{"kind":"job"}`)
			r.claim(1)
		})
	}
}

func TestTenantsTakeTurnsAtAWorker(t *testing.T) {
	r := newPulled(t)
	r.due("a/1", "a/2", "a/3", "a/4", "a/5", "b/1")
	r.pass(0)
	first, second := r.claim(1)[0], r.claim(1)[0]
	equal(t, "the quiet tenant is among the first two", first.Action.Tenant != second.Action.Tenant, true)
}

func TestAPlaceIsHeldUntilTheFinishOnAnyServerOrTheLeasesEnd(t *testing.T) {
	for name, option := range map[string]scheduler.HandleOption{"fleet": scheduler.FleetConcurrency(1), "tenant": scheduler.TenantConcurrency(1)} {
		t.Run(name, func(t *testing.T) {
			r := newPulled(t, option, scheduler.MaxAttempts(1))
			second, bystander := r.another().allowPull(option, scheduler.MaxAttempts(1)), r.another()
			r.due("a/1", "a/2", "a/3")
			first := r.claim(1)[0]
			r.claimNone("the place is taken")
			second.claimNone("the place is taken")
			equal(t, "finish", bystander.finish(first, success), "recorded completed")
			abandoned := second.claim(1)[0]
			r.claimNone("the place is taken again")
			r.Jump(time.Minute)
			last := r.claim(1)[0]
			equal(t, "heartbeat", r.beat(last), "running")
			equal(t, "another action has the place", last.Action.Key != abandoned.Action.Key, true)
		})
	}
}

func TestAPlaceOutlastsTheServerThatGaveIt(t *testing.T) {
	r := newPulled(t, scheduler.FleetConcurrency(1))
	r.due("1", "2")
	j := r.claim(1)[0]
	r.Stop(r.Scheduler())
	next := r.another()
	testkit.Check(t, testkit.Must(next.server.kind("job"))(t).AllowPull(scheduler.FleetConcurrency(1)))
	next.pass(0)
	equal(t, "jobs while the place is taken", len(post[wire.ClaimResult](next, "/v1/claim", `{"kind":"job","wait":"6s"}`).Jobs), 0)
	next.finish(j, success)
	next.claim(1)
}

func TestABusySnoozeHoldsBackTheKindOrTheTenant(t *testing.T) {
	for _, scope := range []string{"kind", "tenant"} {
		t.Run(scope, func(t *testing.T) {
			r := newPulled(t, scheduler.TenantConcurrency(1))
			r.due("a/1", "a/2")
			r.another().finish(r.claim(1)[0], `"result":"snooze","after":"1m","busy":"`+scope+`"`)
			if r.due("b/1"); scope == "tenant" {
				j := r.claim(1)[0]
				equal(t, "the other tenant", j.Action.Key, "b/1")
				r.finish(j, success)
			}
			r.claimNone("the service is busy")
			r.Jump(time.Minute)
			r.claim(1)
		})
	}
}

func TestAServerWhoseWorkersHaveGoneKeepsNoWork(t *testing.T) {
	for _, prefix := range []string{"plain", "tenant/"} {
		t.Run(prefix, func(t *testing.T) {
			r := newPulled(t)
			other := r.another().allowPull()
			ctx, leave := context.WithCancel(t.Context())
			answered := r.waitingClaim(ctx)
			leave()
			testkit.Receive(t, answered)
			// This has all the places only once the server has seen the worker go.
			testkit.Check(t, r.server.claims.Acquire(t.Context(), maxLongPolls))
			r.due(prefix+"1", prefix+"2", prefix+"3")
			r.Advance(0)
			for _, j := range other.claim(3) {
				equal(t, "starts", strings.Count(r.history(j.Action.Key), "Started"), 1)
			}
		})
	}
}
