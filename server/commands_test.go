package server

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestScheduleAnswersWithTheActionAndWhatItReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	got := r.do(http.MethodPost, "/v1/schedule", `{"kind":"expire","key":"res-42","id":"a","at":"2030-01-01T14:15:00.50+02:00"}`)
	equal(t, "the answer", string(got.body), `{"outcome":"scheduled","action":{"id":"a","kind":"expire","key":"res-42","state":"waiting","version":1893499200000000,`+
		`"issued_at":"2030-01-01T12:00:00Z","due_at":"2030-01-01T12:15:00.5Z","business_key":"expire:res-42:2030-01-01T12:15:00.5Z",`+
		`"attempt":0,"last_error":"","why":{"cause":"not_due","text":"It is not due until 2030-01-01T12:15:00Z."}},`+
		`"replaced":[],"spared":[]}`+"\n")
	next := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"expire","key":"res-42","after":"1w1d","id":null,"at":null}`)
	equal(t, "the fire time", next.Action.DueAt, r.Now().Add(8*day))
	if len(next.Replaced) != 1 || next.Replaced[0].ID != "a" || next.Replaced[0].State != action.StateCancelled {
		t.Errorf("replaced %v", next.Replaced)
	}
}

func TestEveryOutcomeIsA200(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	r.handleFailing("mail")
	for _, step := range []struct {
		advance      time.Duration
		route, body  string
		outcome, has string
	}{
		{0, "schedule", `"pay","key":"a","after":"1m","id":"one"`, "scheduled", `"waiting"`},
		{0, "schedule", `"pay","key":"a","after":"1m","id":"one"`, "duplicate", `"one"`},
		{0, "schedule", `"pay","key":"a","after":"2m","mode":"keep"`, "duplicate", `"one"`},
		{0, "schedule", `"pay","key":"a","after":"1h","mode":"add","id":"two","grace":"5s"`, "scheduled", `"next_at":"2030-01-01T13:00:05Z"`},
		{0, "schedule", `"pay","key":"b","after":"1m","issued_at":"2029-01-01T00:00:00Z"`, "stale", `"action":null`},
		{0, "schedule", `"pay","key":"c","after":"1m","issued_at":"2030-01-01T11:59:30Z"`, "scheduled", `"due_at":"2030-01-01T12:00:30Z"`},
		{0, "schedule", `"idle","key":"missed","after":"0s","start_within":"10s"`, "scheduled", ""},
		{0, "schedule", `"idle","key":"fired","after":"0s"`, "scheduled", ""},
		{0, "schedule", `"mail","key":"a","after":"0s","payload":550`, "scheduled", ""},
		{0, "reschedule", `"pay","key":"a","id":"two","after":"1m"`, "duplicate", ""},
		{0, "reschedule", `"pay","key":"a","id":"two","at":"2030-01-02T00:00:00Z"`, "rescheduled", `"pay:a:2030-01-02T00:00:00Z"`},
		{0, "reschedule", `"pay","key":"none","after":"1m"`, "not_found", `"action":null`},
		{0, "cancel", `"pay","key":"a","id":"two"`, "cancelled", `"actions":[{"outcome":"cancelled","action":{"id":"two"`},
		{0, "cancel", `"pay","key":"paid","seal":true`, "registered", `"actions":[]`},
		{time.Minute, "schedule", `"pay","key":"paid","after":"1m"`, "cancelled", ""},
		{0, "cancel", `"idle","key":"missed"`, "cancelled", `"state":"missed"`},
		{0, "cancel", `"idle","key":"fired"`, "too_late", ""},
		{0, "reschedule", `"idle","key":"fired","after":"1m"`, "too_late", ""},
		{0, "cancel", `"idle","key":"fired","force":true`, "cancelled", ""},
		{0, "cancel", `"pay","key":"c","issued_at":"2030-01-01T12:00:29Z"`, "compensating", ""},
		{0, "compensate", `"pay","key":"a","id":"one"`, "compensating", ""},
		{0, "compensate", `"mail","key":"a"`, "not_compensable", `"last_error":"550"`},
		{0, "retry", `"mail","key":"a","id":"other"`, "not_found", ""},
		{0, "retry", `"mail","key":"a"`, "retried", `"retrying"`},
		{time.Second, "cancel", `"mail","key":"a","force":true`, "stopping", `"aborted"`},
		{0, "erase", `"mail","key":"a"`, "erased", `"action":null`},
		{0, "erase", `"mail","key":"none"`, "not_found", ""},
	} {
		if step.advance > 0 {
			r.Advance(step.advance)
		}
		got := r.do(http.MethodPost, "/v1/"+step.route, `{"kind":`+step.body+`}`)
		if body := string(got.body); got.status != http.StatusOK || !strings.HasPrefix(body, `{"outcome":"`+step.outcome+`"`) || !strings.Contains(body, step.has) {
			t.Errorf("%s %s: got %d %s, want %s with %s", step.route, step.body, got.status, body, step.outcome, step.has)
		}
	}
}

func TestPayloadsAndKeysAreKeptByteForByte(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	handled := make(chan *job, 1)
	testkit.Check(t, testkit.Must(r.server.kind("echo"))(t).Handle(func(_ context.Context, j *job) error {
		handled <- j
		return nil
	}))
	for i, payload := range []string{
		"", "null", "{ \"b\" :\t12345678901234567890.10,\r\n\"a\":\"<é\\u00e9\\ud83d\\ude00\u2028>\", \"a\": [ ] }",
		`"` + strings.Repeat("x", 256<<10-2) + `"`, strings.Repeat("[", wire.MaxDepth) + `"[\"["` + strings.Repeat("]", wire.MaxDepth),
	} {
		key := fmt.Sprint(" a/../b?c=%41&+\x00\n\uFFFD😀<script> ", i)
		r.schedule("echo", key, 0, payload)
		if j := testkit.Receive(t, handled); j.Key != key || string(j.Payload) != payload {
			t.Errorf("the handler got %q and %.100s", j.Key, j.Payload)
		}
		if shown := r.timeline("echo", key).Actions[0]; shown.Key != key || string(shown.Payload) != payload {
			t.Errorf("the timeline has %q and %.100s", shown.Key, shown.Payload)
		}
	}
}

func TestTimelineIsOldestFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	get[wire.Stats](r, "/v1/stats") // It waits until handled is known.
	equal(t, "an unknown key", string(r.do(http.MethodGet, "/v1/timeline?kind=pay&key=a", "").body),
		`{"actions":[],"series":null,"events":[],"skips":[],"paused":false,"handled":false}`+"\n")
	r.handle("pay")
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	r.do(http.MethodPost, "/v1/schedule", `{"kind":"pay","key":"a","id":"first","after":"1h","payload":1}`, "Traceparent", trace)
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"pay","key":"a","reason":"paid \ud83d\ude00","force":true}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"a","id":"second","after":"1m","payload":2}`)
	r.Advance(time.Minute)

	var lines []string
	timeline := r.timeline("pay", "a")
	for _, a := range timeline.Actions {
		lines = append(lines, fmt.Sprintf("%s %s %s", a.ID, a.State, a.Payload))
	}
	for _, e := range timeline.Events {
		lines = append(lines, fmt.Sprintf("%s %s %s %t %s", e.At.Format("15:04"), e.Type, e.ActionID, e.Force, e.Reason))
	}
	equal(t, "the timeline", strings.Join(lines, "|"), "first cancelled 1|second completed 2|12:00 TaskScheduled first false |"+
		"12:00 TaskCancelled first true paid 😀|12:00 TaskScheduled second false |12:01 TaskStarted second false |12:01 TaskCompleted second false ")
	stored := testkit.Must(testkit.Must(r.server.kind("pay"))(t).Timeline(t.Context(), "a"))(t)
	equal(t, "the caller's trace", stored.Events[0].TraceParent, trace)
}

func TestBatchAnswersForEachItem(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	batch := post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[
		{"kind":"a","key":"k","after":"1h","payload":[ 1 ]}, {"kind":"b","key":"k","after":"1h"}, 7,
		{"kind":"a","key":"k","after":"2h"}, {"kind":"a","key":"","after":"1h"}, {"kind":"a","key":"k","aftr":"1h"}, {"kind":"!","key":"k","after":"1h"}]}`)
	var got []string
	for _, result := range batch.Results {
		if result.Error != nil {
			got = append(got, "bad "+result.Error.Field)
		} else {
			got = append(got, fmt.Sprint(result.Action.Kind, " replaced ", len(result.Replaced)))
		}
	}
	equal(t, "the results", strings.Join(got, ", "), "a replaced 0, b replaced 0, bad item, a replaced 1, bad key, bad aftr, bad kind")
	equal(t, "the payload", string(r.timeline("a", "k").Actions[0].Payload), "[ 1 ]")
	equal(t, "an empty batch", string(r.do(http.MethodPost, "/v1/schedule/batch", `{"items":[]}`).body), `{"results":[]}`+"\n")

	full := wire.BatchRequest{Items: make([]wire.ScheduleRequest, wire.MaxBatchItems)}
	for i := range full.Items {
		full.Items[i] = wire.ScheduleRequest{Kind: "full", Key: fmt.Sprint(i), At: r.Now().Add(time.Hour)}
	}
	batch = post[wire.BatchResult](r, "/v1/schedule/batch", string(testkit.Must(wire.Marshal(full))(t)))
	for i, item := range full.Items {
		if result := batch.Results[i]; result.Error != nil || result.Action.Key != item.Key {
			t.Fatalf("item %d got %+v", i, result)
		}
	}
	page := get[wire.Page](r, "/v1/actions?kind=full&limit=1000")
	equal(t, "listed", fmt.Sprint(len(page.Actions), page.NextCursor), "1000")
}

func TestRepairLeavesActionsToRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	// With no handler yet, this one waits in DUE. Only a repair brings it back once that is emptied.
	r.schedule("mail", "lost", time.Second, "")
	r.Advance(time.Second)
	due := testkit.Must(r.JetStream().Stream(t.Context(), "UNLESS_default_DUE"))(t)
	equal(t, "messages in DUE", due.CachedInfo().State.Msgs, 1)
	testkit.Check(t, due.Purge(t.Context()))
	r.handle("mail")

	r.schedule("pay", "a", time.Minute, "")
	equal(t, "the answer", post[wire.Status](r, "/v1/repair", "").Status, "repairing")
	testkit.Eventually(t, "the action that DUE lost runs", func() bool {
		return r.timeline("mail", "lost").Actions[0].State == action.StateCompleted
	})
	r.Advance(time.Minute)
	equal(t, "the state", r.timeline("pay", "a").Actions[0].State, action.StateCompleted)
}

func TestLostAnswerGivesWhatASafeRepeatNeeds(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	proxy := testkit.Must(faultproxy.Start(strings.TrimPrefix(broker.URL(), "nats://")))(t)
	t.Cleanup(proxy.Close)
	conn := testkit.Must(nats.Connect(proxy.Addr(), nats.ReconnectWait(10*time.Millisecond), nats.MaxReconnects(-1)))(t)
	t.Cleanup(conn.Close)
	direct := testkit.Must(scheduler.Define[int](testkit.Scheduler(t, broker.JetStream(), scheduler.Config{Shards: 1}), "pay"))(t)

	// The request runs out of time once its write has landed.
	r := serve(t, testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{}), Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			ctx, cancel := context.WithCancel(request.Context())
			defer cancel()
			if request.Header.Get("Impatient") != "" {
				go func() {
					defer cancel()
					for timeline := (scheduler.Timeline{}); len(timeline.Actions) == 0 && ctx.Err() == nil; {
						timeline, _ = direct.Timeline(ctx, "a")
					}
				}()
			}
			s.ServeHTTP(w, request.WithContext(ctx))
		})
	})
	proxy.SwallowAnswers()
	problem := r.refused(r.do(http.MethodPost, "/v1/schedule", `{"kind":"pay","key":"a","after":"1h"}`, "Impatient", "yes"),
		http.StatusGatewayTimeout, "", "safe to repeat")
	equal(t, "the code", problem.Code, wire.CodeUnknownOutcome)
	proxy.Heal()
	again := post[wire.ScheduleResult](r, "/v1/schedule",
		fmt.Sprintf(`{"kind":"pay","key":"a","after":"1h","id":%q,"issued_at":%q}`, problem.ID, problem.IssuedAt.Format(time.RFC3339Nano)))
	equal(t, "the repeat", again.Outcome, action.Duplicate)
	equal(t, "the stamp", again.Action.IssuedAt, problem.IssuedAt)
}

func TestFullStorageRefusesSchedulesAndTakesCancels(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{MaxBytes: 16 << 20})
	r := serve(t, testkit.Scheduler(t, broker.JetStream(), scheduler.Config{Shards: 1}), Config{}, atRoot)
	got := answer{status: http.StatusOK}
	for i := 0; i < 100 && got.status == http.StatusOK; i++ {
		got = r.do(http.MethodPost, "/v1/schedule", fmt.Sprintf(`{"kind":"big","key":"%d","after":"1h","payload":"%0250000d"}`, i, 0))
	}
	equal(t, "the code", r.refused(got, http.StatusInsufficientStorage, "", "raise the limit").Code, wire.CodeStorageFull)
	equal(t, "a cancel", post[wire.CancelResult](r, "/v1/cancel", `{"kind":"big","key":"0"}`).Outcome, action.Cancelled)
}

func TestAnItemsInternalErrorIsLogged(t *testing.T) {
	t.Parallel()
	js, ctx := testkit.Broker(t, embedded.Config{}).JetStream(), t.Context()
	var logged bytes.Buffer
	server := testkit.Must(New(testkit.Scheduler(t, js, scheduler.Config{Shards: 1}), Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}))(t)
	defer server.Close()
	schedule := func() {
		body := strings.NewReader(`{"items":[{"kind":"k","key":"a","after":"1h"}]}`)
		server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/v1/schedule/batch", body))
	}
	schedule()
	log := testkit.Must(js.Stream(ctx, "UNLESS_default_LOG_0"))(t)
	testkit.Must(js.Publish(ctx, testkit.Must(log.GetMsg(ctx, 1))(t).Subject, []byte("not a record")))(t)
	schedule()
	equal(t, "the number of logged causes", strings.Count(logged.String(), "a record is damaged"), 1)
}
