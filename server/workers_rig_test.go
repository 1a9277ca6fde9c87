package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

const (
	defaultLease = 15 * time.Second
	success      = `"result":"success"`
)

// newPulled returns a server whose workers pull the kind "job".
func newPulled(t *testing.T, options ...scheduler.HandleOption) *rig {
	t.Parallel()
	return newRig(t, Config{}, atRoot).allowPull(options...)
}

func (r *rig) allowPull(options ...scheduler.HandleOption) *rig {
	testkit.Check(r.t, testkit.Must(r.server.kind("job"))(r.t).AllowPull(options...))
	r.Advance(0)
	return r
}

// pass is Advance for a test that plays a worker which is slow or dead: it waits for no job and no claim.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	for target := r.Now().Add(d); ; {
		var next time.Time
		testkit.Eventually(r.t, "the scheduler rests", func() (resting bool) {
			resting, next, _ = engine.Of(r.server.scheduler).Rest(r.t.Context())
			return resting
		})
		if r.Now().Equal(target) {
			return
		}
		r.Jump(clock.Sooner(next, target).Sub(r.Now()))
	}
}

// another starts a second scheduler and server on the same broker and clock.
func (r *rig) another() *rig {
	other := serve(r.t, r.AddScheduler(scheduler.Config{}), Config{}, atRoot)
	other.Env = r.Env
	return other
}

// due schedules actions for now. A key such as "a/1" has the tenant "a".
func (r *rig) due(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		request := wire.ScheduleRequest{Kind: "job", Key: key, After: new(wire.Duration(0))}
		if tenant, _, ok := strings.Cut(key, "/"); ok {
			request.Tenant = tenant
		}
		post[wire.ScheduleResult](r, "/v1/schedule", string(testkit.Must(wire.Marshal(request))(r.t)))
	}
}

// claim waits for exactly n jobs.
func (r *rig) claim(n int) (jobs []wire.Job) {
	r.t.Helper()
	for len(jobs) < n {
		got := post[wire.ClaimResult](r, "/v1/claim", fmt.Sprintf(`{"kind":"job","max":%d,"wait":"15s"}`, n-len(jobs))).Jobs
		if jobs = append(jobs, got...); len(got) == 0 || len(jobs) > n {
			r.t.Fatalf("claimed %d jobs, want %d", len(jobs), n)
		}
	}
	return jobs
}

func (r *rig) claimNone(why string) {
	r.t.Helper()
	if jobs := post[wire.ClaimResult](r, "/v1/claim", `{"kind":"job","max":9}`).Jobs; len(jobs) > 0 {
		r.t.Fatalf("claimed %s, though %s", jobs[0].Action.Key, why)
	}
}

func heartbeatOf(wait string, jobs ...wire.Job) string {
	tokens, _ := json.Marshal(showAll(jobs, func(j wire.Job) string { return j.Token }))
	return fmt.Sprintf(`{"tokens":%s,"wait":%q}`, tokens, wait)
}

func statuses(result wire.HeartbeatResult) string {
	return strings.Join(showAll(result.Jobs, func(j wire.JobStatus) string { return j.Status }), " ")
}

func (r *rig) beat(jobs ...wire.Job) string {
	r.t.Helper()
	return statuses(post[wire.HeartbeatResult](r, "/v1/heartbeat", heartbeatOf("0s", jobs...)))
}

// finish returns the outcome, and the action's state if there is one.
func (r *rig) finish(j wire.Job, fields string) string {
	r.t.Helper()
	result := post[wire.FinishResult](r, "/v1/finish", fmt.Sprintf(`{"token":%q,%s}`, j.Token, fields))
	if result.Action == nil {
		return result.Outcome
	}
	return result.Outcome + " " + string(result.Action.State)
}

// poll sends a request in the background. If it fails, the answer has no status.
func (r *rig) poll(ctx context.Context, path, body string) <-chan answer {
	request := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, r.url+path, strings.NewReader(body)))(r.t)
	answered := make(chan answer, 1)
	go func() {
		response, err := r.client.Do(request)
		if err != nil {
			answered <- answer{body: []byte(err.Error())}
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		answered <- answer{status: response.StatusCode, body: body}
	}()
	return answered
}

// waitingClaim returns once the server's first claim is waiting.
func (r *rig) waitingClaim(ctx context.Context) <-chan answer {
	r.t.Helper()
	answered := r.poll(ctx, "/v1/claim", `{"kind":"job","wait":"60s"}`)
	r.awaitWaitingClaim()
	return answered
}

func (r *rig) awaitWaitingClaim() {
	r.t.Helper()
	testkit.Eventually(r.t, "the claim waits", func() bool { return r.server.worker().Handles("job") })
}

// waitingHeartbeat returns once the heartbeat has renewed each job.
func (r *rig) waitingHeartbeat(jobs ...wire.Job) <-chan answer {
	r.t.Helper()
	r.Jump(time.Millisecond)
	answered := r.poll(r.t.Context(), "/v1/heartbeat", heartbeatOf("60s", jobs...))
	for _, j := range jobs {
		r.awaitRenewal(j)
	}
	return answered
}

func (r *rig) awaitRenewal(j wire.Job) {
	r.t.Helper()
	testkit.Eventually(r.t, "the lease is renewed", func() bool {
		last := testkit.Must(testkit.Engine(r.server.scheduler).Last(r.t.Context(), "job", j.Action.Key))(r.t)
		return last.Timeline.LeaseUntil().Equal(r.Now().Add(defaultLease))
	})
}

// history gives a key's events with their reasons, but for renewals.
func (r *rig) history(key string) string {
	r.t.Helper()
	var events []string
	for _, e := range r.timeline("job", key).Events {
		if e.Type != action.TaskProgressed {
			events = append(events, strings.TrimSuffix(strings.TrimPrefix(string(e.Type), "Task")+":"+e.Reason, ":"))
		}
	}
	return strings.Join(events, " ")
}
