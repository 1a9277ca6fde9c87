package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestAJobHasItsPayloadByteForByteAndItsTrace(t *testing.T) {
	r := newPulled(t)
	const payload, trace = `{ "n": 12345678901234567890.10, "s": "<\u00e9>" }`, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	r.do(http.MethodPost, "/v1/schedule", `{"kind":"job","key":"a","after":"0s","payload":`+payload+`}`, "Traceparent", trace)
	j := r.claim(1)[0]
	equal(t, "payload", string(j.Payload), payload)
	equal(t, "trace", j.TraceParent, trace)
	equal(t, "state", j.Action.State, action.StateStarted)
	equal(t, "lease", j.LeaseUntil, r.Now().Add(defaultLease))
	equal(t, "heartbeat", r.beat(j), "running")
	equal(t, "finish", r.finish(j, success), "recorded completed")
	equal(t, "heartbeat after the finish", r.beat(j), "lost")
	r.due("b")
	equal(t, "no payload", string(r.claim(1)[0].Payload), "null")
	equal(t, "time", get[wire.TimeResult](r, "/v1/time").Now, "2030-01-01T12:00:00.000000Z")
}

func TestNothingIsClaimedAheadOfAWorker(t *testing.T) {
	r := newPulled(t)
	r.due("a", "b", "c")
	r.pass(0)
	claimed := r.claim(1)[0].Action.Key
	r.pass(0)
	for _, key := range []string{"a", "b", "c"} {
		want := map[bool]action.Outcome{true: action.Stopping, false: action.Cancelled}[key == claimed]
		equal(t, "cancel of "+key, post[wire.CancelResult](r, "/v1/cancel", `{"kind":"job","key":"`+key+`","force":true}`).Outcome, want)
	}
	r.claimNone("the rest are cancelled")
}

func TestEachResultAndItsRepeat(t *testing.T) {
	r := newPulled(t, scheduler.MaxAttempts(2), scheduler.Backoff(time.Minute, time.Minute))
	r.due("a")
	var earlier []wire.Job
	for _, step := range []struct {
		fields, state string
		wait          time.Duration
	}{
		{`"result":"shutdown"`, "retrying", 0},
		{`"result":"snooze","after":"1m"`, "retrying", time.Minute},
		{`"result":"error","error":"once"`, "retrying", time.Minute},
		{`"result":"error","error":"twice"`, "failed", 0},
	} {
		j := r.claim(1)[0]
		for _, old := range earlier {
			equal(t, "a repeat during a later attempt", r.finish(old, success), "recorded started")
		}
		equal(t, step.fields, r.finish(j, step.fields), "recorded "+step.state)
		if earlier = append(earlier, j); step.wait > 0 {
			r.claimNone("it must wait")
			r.pass(step.wait)
		}
	}
	equal(t, "history", r.history("a"), "Scheduled Started Deferred:shutdown Started Deferred:snooze Started Deferred:error Started Failed:error")
	equal(t, "error", r.timeline("job", "a").Actions[0].LastError, "twice")
	r.due("b")
	equal(t, "permanent", r.finish(r.claim(1)[0], `"result":"permanent"`), "recorded failed")
}

func TestAJobThatWasTakenBackIsLostAlsoAfterACarry(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	lost := r.claim(1)[0]
	r.pass(time.Minute)
	next := r.claim(1)[0]
	equal(t, "heartbeat", r.beat(lost, next), "lost running")
	equal(t, "finish", r.finish(lost, `"result":"permanent"`), "lost")
	equal(t, "the next finish", r.finish(next, `"result":"snooze","after":"1000d"`), "recorded retrying")

	awaitCut := testkit.MarkLog(t, r.Scheduler())
	r.Advance(30 * day)
	awaitCut()
	equal(t, "the lost finish after a carry", r.finish(lost, success), "lost")
	equal(t, "the repeat after a carry", r.finish(next, success), "recorded retrying")
}

func TestAJobThatIgnoresItsStopIsLost(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"job","key":"a","force":true}`)
	r.pass(time.Minute)
	equal(t, "finish", r.finish(j, success), "lost")
}

func TestATokenIsLostOnceItsKeyIsGoneOrInAnotherLog(t *testing.T) {
	r := newPulled(t)
	for range 20 {
		r.due("a")
	}
	j := r.claim(1)[0]
	equal(t, "finish", r.finish(j, success), "recorded completed")
	equal(t, "erase", post[wire.Result](r, "/v1/erase", `{"kind":"job","key":"a"}`).Outcome, action.Erased)
	equal(t, "after an erase", r.beat(j)+" "+r.finish(j, success), "lost lost")
	r.pass(30 * day)
	equal(t, "after the retention", r.beat(j)+" "+r.finish(j, success), "lost lost")

	other := newRig(t, Config{}, atRoot)
	equal(t, "in an empty log", other.beat(j)+" "+other.finish(j, success), "lost lost")
	other.due("a")
	equal(t, "in a shorter log", other.beat(j)+" "+other.finish(j, success), "lost lost")
}

func TestAWaitingHeartbeatRenewsUntilAForcedCancelOnAnotherServer(t *testing.T) {
	r := newPulled(t)
	r.due("a", "b")
	jobs := r.claim(2)
	answered := r.waitingHeartbeat(jobs...)
	for range 4 {
		r.Jump(defaultLease / 3)
		r.awaitRenewal(jobs[0])
		r.awaitRenewal(jobs[1])
	}
	cancel := fmt.Sprintf(`{"kind":"job","key":%q,"force":true}`, jobs[1].Action.Key)
	equal(t, "cancel", post[wire.CancelResult](r.another(), "/v1/cancel", cancel).Outcome, action.Stopping)
	equal(t, "heartbeat", statuses(decoded[wire.HeartbeatResult](r, testkit.Receive(t, answered), http.StatusOK)), "running stop")
	for range 2 {
		equal(t, "finish", r.finish(jobs[1], `"result":"error"`), "recorded aborted")
	}
}

func TestATimeoutStopsAJobAndEndsItsRenewals(t *testing.T) {
	r := newPulled(t, scheduler.Timeout(2*time.Second))
	r.due("a")
	j := r.claim(1)[0]
	answered := r.waitingHeartbeat(j)
	r.Jump(2 * time.Second)
	equal(t, "heartbeat", statuses(decoded[wire.HeartbeatResult](r, testkit.Receive(t, answered), http.StatusOK)), "stop")
	r.pass(defaultLease / 2)
	equal(t, "a later heartbeat", r.beat(j), "stop")
	r.pass(defaultLease / 2)
	equal(t, "after the lease", r.beat(j), "lost")
}

func TestAJobIsStoppedAfterAMinuteByDefault(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	for range 5 {
		r.Jump(10 * time.Second)
		equal(t, "heartbeat", r.beat(j), "running")
	}
	r.Jump(10 * time.Second)
	equal(t, "heartbeat", r.beat(j), "stop")
}

func TestATokenWorksOnAnyServerAndAfterARestart(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	r.stop()
	r.Stop(r.Scheduler())
	next := r.another()
	next.refused(next.do(http.MethodPost, "/v1/claim", `{"kind":"job"}`), http.StatusBadRequest, "kind", "--pull job")
	equal(t, "heartbeat", next.beat(j), "running")
	equal(t, "finish", next.finish(j, success), "recorded completed")
	equal(t, "repeat", r.finish(j, success), "recorded completed")
}

func TestAClaimWaitsForASchedulerThatIsStarting(t *testing.T) {
	t.Parallel()
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{}).JetStream(), scheduler.Config{})
	r := serve(t, s, Config{}, atRoot)
	testkit.Check(t, testkit.Must(r.server.kind("job"))(t).AllowPull())
	r.due("a")
	began := time.Now()
	r.refused(r.do(http.MethodPost, "/v1/claim", `{"kind":"job","wait":"500ms"}`), http.StatusServiceUnavailable, "", "starting")
	equal(t, "it waited", time.Since(began) >= 500*time.Millisecond, true)

	claim := r.poll(t.Context(), "/v1/claim", `{"kind":"job","wait":"60s"}`)
	testkit.Run(t, s.Run)
	equal(t, "jobs", len(decoded[wire.ClaimResult](r, testkit.Receive(t, claim), http.StatusOK).Jobs), 1)
}

func TestLongPollsEndWithTheServer(t *testing.T) {
	r := newPulled(t)
	claim := r.waitingClaim(t.Context())
	r.due("a")
	heartbeat := r.waitingHeartbeat(decoded[wire.ClaimResult](r, testkit.Receive(t, claim), http.StatusOK).Jobs...)
	r.stop()
	equal(t, "heartbeat", statuses(decoded[wire.HeartbeatResult](r, testkit.Receive(t, heartbeat), http.StatusOK)), "running")
	r.refused(r.do(http.MethodPost, "/v1/claim", `{"kind":"job"}`), http.StatusServiceUnavailable, "", "stopping")

	for _, stop := range []func(*rig){func(r *rig) { r.stop() }, func(r *rig) { r.Stop(r.Scheduler()) }} {
		r := newRig(t, Config{}, atRoot).allowPull()
		claim := r.waitingClaim(t.Context())
		stop(r)
		equal(t, "claim", string(testkit.Receive(t, claim).body), `{"jobs":[]}`+"\n")
	}
}

func TestALongPollOutlastsTheListenersTimeouts(t *testing.T) {
	r := newPulled(t)
	r.server.bodyTimeout = 200 * time.Millisecond
	for _, http2 := range []bool{false, true} {
		listener := httptest.NewUnstartedServer(r.server)
		listener.EnableHTTP2, listener.Config.ReadTimeout, listener.Config.WriteTimeout = http2, time.Second, time.Second
		listener.StartTLS()
		r.url, r.client = listener.URL, listener.Client()
		began := time.Now()
		post[wire.ClaimResult](r, "/v1/claim", `{"kind":"job","wait":"1200ms"}`)
		equal(t, "it waited", time.Since(began) >= 1200*time.Millisecond, true)
		listener.Close()
	}
}

func TestLongPollsAreBounded(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	testkit.Check(t, errors.Join(r.server.claims.Acquire(t.Context(), maxLongPolls), r.server.heartbeats.Acquire(t.Context(), maxLongPolls)))
	got := r.do(http.MethodPost, "/v1/claim", `{"kind":"job"}`)
	r.refused(got, http.StatusServiceUnavailable, "", "too many claims")
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")
	r.Jump(time.Second)
	renewed := post[wire.HeartbeatResult](r, "/v1/heartbeat", heartbeatOf("60s", j)).Jobs[0]
	equal(t, "lease", renewed.LeaseUntil, r.Now().Add(defaultLease))
}

type brokenConnection struct{ *httptest.ResponseRecorder }

func (brokenConnection) FlushError() error { return errors.New("broken pipe") }

func TestAJobThatCannotBeSentIsReleased(t *testing.T) {
	r := newPulled(t, scheduler.MaxAttempts(1))
	r.due("a")
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/v1/claim", strings.NewReader(`{"kind":"job","wait":"15s"}`))
	r.server.ServeHTTP(brokenConnection{httptest.NewRecorder()}, request)
	equal(t, "history", r.history("a"), "Scheduled Started Deferred:shutdown")
	equal(t, "finish", r.finish(r.claim(1)[0], success), "recorded completed")
}

// stallingCodec holds up the decoding of the key "slow", which comes after its claim is stored.
type stallingCodec struct{ reached, resume chan struct{} }

func (stallingCodec) Encode(_ context.Context, in encryption.Input) ([]byte, error) {
	return in.Data, nil
}

func (c stallingCodec) Decode(ctx context.Context, in encryption.Input) ([]byte, error) {
	if in.Key == "slow" {
		c.reached <- struct{}{}
		select {
		case <-c.resume:
		case <-ctx.Done():
		}
	}
	return in.Data, nil
}

func TestAJobWhoseClaimIsOvertakenByAPauseWaitsForTheResume(t *testing.T) {
	t.Parallel()
	codec := stallingCodec{make(chan struct{}, 8), make(chan struct{})}
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1, Codec: codec}})
	r := serve(t, env.Scheduler(), Config{}, atRoot)
	r.Env = env
	r.allowPull(scheduler.MaxAttempts(1)).schedule("job", "slow", 0, "1")
	claim := r.poll(t.Context(), "/v1/claim", `{"kind":"job","wait":"60s"}`)
	testkit.Receive(t, codec.reached)
	kind := testkit.Must(r.server.kind("job"))(t)
	testkit.Check(t, kind.Pause(t.Context()))
	close(codec.resume)
	r.Advance(0)
	last := testkit.Must(testkit.Engine(r.server.scheduler).Last(t.Context(), "job", "slow"))(t)
	equal(t, "whether it runs", !last.Timeline.LeaseUntil().IsZero(), false)

	testkit.Check(t, kind.Resume(t.Context()))
	jobs := decoded[wire.ClaimResult](r, testkit.Receive(t, claim), http.StatusOK).Jobs
	equal(t, "finish", r.finish(jobs[0], success), "recorded completed")
}

func TestAJobIsReleasedIfItsCallerHasGoneOrCannotWaitForIt(t *testing.T) {
	for _, leaves := range []bool{true, false} {
		t.Run(fmt.Sprint("leaves=", leaves), func(t *testing.T) {
			t.Parallel()
			codec := stallingCodec{make(chan struct{}, 8), make(chan struct{})}
			env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1, Codec: codec}})
			r := serve(t, env.Scheduler(), Config{}, atRoot)
			r.Env = env
			r.allowPull(scheduler.MaxAttempts(1)).schedule("job", "slow", 0, "1")
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			answered := r.poll(ctx, "/v1/claim", `{"kind":"job","max":2,"wait":"60s"}`)
			if testkit.Receive(t, codec.reached); leaves {
				leave()
				testkit.Check(t, r.server.claims.Acquire(t.Context(), maxLongPolls))
				r.server.claims.Release(maxLongPolls)
			} else {
				r.due("quick")
				equal(t, "the job that was ready", decoded[wire.ClaimResult](r, testkit.Receive(t, answered), http.StatusOK).Jobs[0].Action.Key, "quick")
			}
			close(codec.resume)
			r.claim(1)
			equal(t, "history", r.history("slow"), "Scheduled Started Deferred:shutdown Started")
		})
	}
}

func TestAReaderCannotFinishAJob(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	equal(t, "heartbeat", r.beat(j), "running")
	token := testkit.Must(attempt.ParseRemoteToken("token", j.Token))(t)
	visible := string(r.do(http.MethodGet, "/v1/timeline?kind=job&key=a", "").body)
	var claims []string
	for _, record := range testkit.Must(r.Scheduler().Store().History(t.Context(), "job", "a"))(t) {
		stored := eventlog.RecordOf(record)
		name := testkit.Must(testkit.Engine(r.Scheduler()).Namespace().LogInfo(t.Context(), stored.Shard))(t).Config.Name
		raw := testkit.Must(testkit.Must(r.JetStream().Stream(t.Context(), name))(t).GetMsg(t.Context(), stored.Seq))(t)
		visible += fmt.Sprint(raw.Header, testkit.RecordText(raw.Data))
		for _, event := range stored.Events {
			if event.Lease != nil {
				claims = append(claims, event.Lease.Claim)
			}
		}
	}
	equal(t, "the claim was read", len(claims) > 0 && strings.Contains(visible, claims[0]), true)
	equal(t, "the secret was read", strings.Contains(visible, token.Secret), false)
	token.Secret = claims[0]
	copied := wire.Job{Token: token.String()}
	equal(t, "with the stored claim", r.beat(copied)+" "+r.finish(copied, success), "lost lost")
	equal(t, "the worker's own", r.finish(j, success), "recorded completed")
}

func TestAWorkersBadRequestIsRefusedWithoutItsToken(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	for _, c := range [][4]string{
		{"claim", `"kind":"job","max":0`, "max", "1 to 256"},
		{"claim", `"kind":"job","max":257`, "max", "1 to 256"},
		{"claim", `"kind":"job","wait":"61s"`, "wait", "60s"},
		{"claim", `"kind":"job","wait":"-1s"`, "wait", "60s"},
		{"claim", `"kind":"a b"`, "kind", "only"},
		{"heartbeat", `"tokens":[]`, "tokens", "empty"},
		{"heartbeat", `"tokens":"TOKEN"`, "tokens", "array"},
		{"heartbeat", `"tokens":["TOKEN","TOKEN!"]`, "tokens", "as a claim gave it"},
		{"heartbeat", `"tokens":["TOKEN"],"wait":"2m"`, "wait", "60s"},
		{"finish", `"token":"xTOKEN",` + success, "token", "as a claim gave it"},
		{"finish", `"token":"TOKEN","result":"lost"`, "result", "must be success"},
		{"finish", `"token":"TOKEN","error":"x",` + success, "error", "success"},
		{"finish", `"token":"TOKEN","result":"error","after":"1s"`, "after", "snooze"},
		{"finish", `"token":"TOKEN","result":"error","busy":"kind"`, "busy", "snooze"},
		{"finish", `"token":"TOKEN","result":"snooze"`, "after", "missing"},
		{"finish", `"token":"TOKEN","result":"snooze","after":"-1s"`, "after", "negative"},
		{"finish", `"token":"TOKEN","result":"snooze","after":"1s","busy":"all"`, "busy", "kind or tenant"},
	} {
		got := r.do(http.MethodPost, "/v1/"+c[0], "{"+strings.ReplaceAll(c[1], "TOKEN", j.Token)+"}")
		r.refused(got, http.StatusBadRequest, c[2], c[3])
		equal(t, "the answer quotes the token", strings.Contains(string(got.body), j.Token[:16]), false)
	}
	equal(t, "history", r.history("a"), "Scheduled Started")
}
