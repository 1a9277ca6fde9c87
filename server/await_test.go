package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// beginAwait returns once the call waits, and no other may be waiting. The function that it returns gives the answer.
func (r *rig) beginAwait(query string, headers ...string) func() answer {
	r.t.Helper()
	request := testkit.Must(http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+"/v1/await?wait=55s&"+query, nil))(r.t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answers := make(chan answer, 1)
	go func() {
		response, err := r.client.Do(request)
		if err != nil {
			answers <- answer{body: []byte(err.Error())}
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		answers <- answer{status: response.StatusCode, header: response.Header, body: body}
	}()
	testkit.Eventually(r.t, "the call waits", func() bool { return r.server.waiters.Load() > 0 || len(answers) > 0 })
	if len(answers) > 0 {
		r.t.Fatalf("%s was answered at once: %s", query, (<-answers).body)
	}
	return func() answer {
		r.t.Helper()
		got := testkit.Receive(r.t, answers)
		checkAgainstDocument(r.t, http.MethodGet, "/v1/await", got)
		return got
	}
}

func (r *rig) wantAwaited(got answer, done bool, id string, state action.State) wire.AwaitResult {
	r.t.Helper()
	result := decoded[wire.AwaitResult](r, got, http.StatusOK)
	if result.Done != done || result.Action == nil || result.Action.ID != id || result.Action.State != state {
		r.t.Fatalf("got %s, want done: %t, and %s %s", got.body, done, id, state)
	}
	return result
}

func (r *rig) awaitNow(query string) answer {
	r.t.Helper()
	return r.do(http.MethodGet, "/v1/await?wait=0s&"+query, "")
}

func TestAwaitAnswersWhenTheActionIsSettledOrParked(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	r.handleFailing("mail")
	paid, mailed := r.schedule("pay", "a", time.Minute, ""), r.schedule("mail", "a", time.Hour, `"bounced"`)
	r.wantAwaited(r.do(http.MethodGet, "/v1/await?kind=pay&key=a&wait=20ms", ""), false, paid.ID, action.StateWaiting)

	answered := r.beginAwait("kind=pay&key=a")
	r.Advance(time.Minute)
	equal(t, "the output", string(r.wantAwaited(answered(), true, paid.ID, action.StateCompleted).Output), "null")
	r.wantAwaited(r.do(http.MethodGet, "/v1/await?kind=pay&key=a", ""), true, paid.ID, action.StateCompleted)

	answered = r.beginAwait("kind=mail&key=a&id=" + mailed.ID)
	r.Advance(time.Hour)
	equal(t, "the error", r.wantAwaited(answered(), true, mailed.ID, action.StateFailed).Action.LastError, `"bounced"`)
}

func TestAwaitWithNoIDOutlastsAllThatTheKeyIsToRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	replaced := r.schedule("pay", "a", time.Hour, "")
	answered := r.beginAwait("kind=pay&key=a")
	r.Advance(time.Second)
	later := r.schedule("pay", "a", 2*time.Hour, "")
	r.wantAwaited(r.awaitNow("kind=pay&key=a&id="+replaced.ID), true, replaced.ID, action.StateCancelled)
	r.Advance(time.Second)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"a","after":"1m","mode":"add","id":"latest"}`)
	r.Advance(time.Hour)
	r.wantAwaited(r.awaitNow("kind=pay&key=a"), false, later.ID, action.StateWaiting)
	r.Advance(time.Hour)
	r.wantAwaited(answered(), true, "latest", action.StateCompleted)
}

func TestAwaitOfASeriesEndsWithItsNextOccurrence(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"a","cron":"30 * * * *"}`)
	r.Advance(time.Hour)
	next := get[wire.AwaitResult](r, "/v1/await?kind=pay&key=a&wait=0s").Action
	equal(t, "the fire time", next.DueAt, r.Now().Add(30*time.Minute))
	answered := r.beginAwait("kind=pay&key=a")
	r.Advance(2 * time.Hour)
	r.wantAwaited(answered(), true, next.ID, action.StateCompleted)

	post[wire.PauseResult](r, "/v1/pause", `{"kind":"pay","key":"a"}`)
	r.Advance(2 * time.Hour)
	equal(t, "done while paused", get[wire.AwaitResult](r, "/v1/await?kind=pay&key=a&wait=0s").Done, false)
}

func TestAwaitWaitsForAScheduleThatIsOnTheWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	equal(t, "the answer", string(r.awaitNow("kind=pay&key=a").body), `{"done":false,"action":null,"output":null}`+"\n")
	answered := r.beginAwait("kind=pay&key=a")
	made := r.schedule("pay", "a", 0, "")
	r.wantAwaited(answered(), true, made.ID, action.StateCompleted)

	answered = r.beginAwait("kind=pay&key=a&id=mine")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"a","after":"1s","id":"mine"}`)
	r.Advance(time.Second)
	r.wantAwaited(answered(), true, "mine", action.StateCompleted)
}

func TestAwaitOfAnErasedKeyIsNotFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, query := range []string{"kind=pay&key=a", "kind=pay&key=a&id=mine"} {
		post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"a","after":"1h","id":"mine"}`)
		answered := r.beginAwait(query)
		post[json.RawMessage](r, "/v1/erase", `{"kind":"pay","key":"a"}`)
		r.refused(answered(), http.StatusNotFound, "", "erased")
		r.refused(r.awaitNow(query), http.StatusNotFound, "", "erased")
		r.Advance(time.Second)
	}
}

func TestAwaitIsNotDoneAtAShutdown(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	made := r.schedule("pay", "a", time.Hour, "")
	answered := r.beginAwait("kind=pay&key=a")
	began := time.Now()
	r.stop()
	r.wantAwaited(answered(), false, made.ID, action.StateWaiting)
	if time.Since(began) > wire.MaxAwait-time.Second {
		t.Error("the call waited out its time")
	}
	r.refused(r.do(http.MethodGet, "/v1/await?kind=pay&key=a", ""), http.StatusServiceUnavailable, "", "stopping")
}

func TestAwaitEndsWhenItsTokenIsWithdrawn(t *testing.T) {
	t.Parallel()
	config := Config{Token: "admin", Tokens: []Token{{Name: "shop", Secret: "shop", Roles: []Role{RoleSchedule}}}}
	r := newRig(t, config, atRoot)
	answered := r.beginAwait("kind=pay&key=a", "Authorization", "Bearer shop")
	testkit.Check(t, r.server.Reload(Config{Token: "admin"}))
	r.refused(answered(), http.StatusUnauthorized, "", "token")
}

func TestAwaitRefusesBadInputAndIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for query, field := range map[string]string{
		"key=a": "kind", "kind=pay": "key", "kind=pay&key=a&id=": "id", "kind=pay&key=a&wait=56s": "wait",
		"kind=pay&key=a&wait=-1s": "wait", "kind=pay&key=a&wait=30": "wait", "kind=pay&key=a&wait=": "wait",
	} {
		r.refused(r.do(http.MethodGet, "/v1/await?"+query, ""), http.StatusBadRequest, field, "")
	}
	made := r.schedule("pay", "a", time.Hour, "")
	r.server.waiters.Store(maxWaiters)
	r.refused(r.do(http.MethodGet, "/v1/await?kind=pay&key=a", ""), http.StatusServiceUnavailable, "", "limit")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"pay","key":"a"}`)
	r.wantAwaited(r.do(http.MethodGet, "/v1/await?kind=pay&key=a", ""), true, made.ID, action.StateCancelled)
}

func TestAwaitShowsTheOutputOnlyToATokenThatMayRead(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	send := func(_ context.Context, j *job) error { return j.SetOutput(map[string]string{"message_id": "m-1"}) }
	testkit.Check(t, testkit.Must(r.server.kind("mine"))(t).Handle(send))
	okAs[wire.ScheduleResult](r, "schedule", "/v1/schedule", `{"kind":"mine","key":"a","after":"1m","id":"x"}`)
	answered := r.beginAwait("kind=mine&key=a", "Authorization", "Bearer read")
	r.Advance(time.Minute)
	equal(t, "the output", string(r.wantAwaited(answered(), true, "x", action.StateCompleted).Output), `{"message_id":"m-1"}`)

	limited := r.wantAwaited(r.as("schedule", "/v1/await?kind=mine&key=a&id=x", ""), true, "x", action.StateCompleted)
	equal(t, "the output without the role", string(limited.Output), "null")
	equal(t, "withheld", limited.OutputWithheld, true)
}
