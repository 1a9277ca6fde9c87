package deliver_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestEveryAnswerOf2xxCompletesAndIsKeptIfItCanBe(t *testing.T) {
	t.Parallel()
	cases := map[string]struct{ answer, output, reason string }{
		"json":     {answer: "{\n  \"id\": 12345678901234567890\n}\n", output: `{"id":12345678901234567890}`},
		"bom":      {answer: "\uFEFF[1]", output: `[1]`},
		"text":     {answer: `queued <as> "7"`, output: `"queued <as> \"7\""`},
		"empty":    {},
		"spaced":   {answer: "[" + strings.Repeat(" ", 20<<10) + "]", output: `[]`},
		"large":    {answer: strings.Repeat("x", 16<<10), reason: "output_too_large"},
		"huge":     {answer: strings.Repeat("x", 1<<20), reason: "output_too_large"},
		"binary":   {answer: "\x89PNG\xff", reason: "output_unreadable"},
		"cut-off":  {answer: "123", reason: "output_unreadable"},
		"unwanted": {answer: "private"},
	}
	receiver := serve(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Unless-Key")
		if key == "cut-off" {
			w.Header().Set("Content-Length", "6")
		}
		_, _ = io.WriteString(w, cases[key].answer)
	})
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1}})
	ctx, store := t.Context(), env.Scheduler().Store()
	for key := range cases {
		kind := testkit.Must(scheduler.Define[json.RawMessage](env.Scheduler(), key))(t)
		config := deliver.WebhookConfig{URL: receiver.URL, Output: key != "unwanted"}
		testkit.Check(t, kind.Handle(testkit.Must(deliver.Webhook(config))(t)))
		testkit.Must(kind.Schedule(ctx, key, nil, scheduler.After(0)))(t)
	}
	env.Advance(0)
	for key, want := range cases {
		last := testkit.Must(store.Last(ctx, key, key))(t)
		event := last.Events[0]
		output := string(testkit.Must(store.Output(ctx, last, event.ActionID))(t))
		if event.Type != action.TaskCompleted || event.Reason != want.reason || output != want.output {
			t.Errorf("%s gave %s with the reason %q and the output %.80s", key, event.Type, event.Reason, output)
		}
	}
}

func TestTheBodyOfARefusalIsNoOutput(t *testing.T) {
	t.Parallel()
	receiver := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusGone) })
	handle := testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: receiver.URL, Output: true, Timeout: time.Minute}))(t)
	job := newJob("key")
	if err := handle(t.Context(), job); !scheduler.IsPermanent(err) || job.Output() != nil {
		t.Errorf("got %v, and the output %s", err, job.Output())
	}
}
