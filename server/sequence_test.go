package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestASequenceIsListedAndRunsStepByStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	ran := make(chan string, 3)
	kind := testkit.Must(scheduler.Define[json.RawMessage](r.Scheduler(), "nudge"))(t)
	testkit.Check(t, kind.Handle(func(_ context.Context, job *scheduler.Job[json.RawMessage]) error {
		ran <- fmt.Sprintf("%d/%d %s", job.Step, job.Steps, job.Payload)
		return nil
	}))
	result := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind": "nudge", "key": "cart", "id": "a", "payload": 1,
		"sequence": [{"after": "1h"}, {"after": "1d", "payload": { "b":"<", "b":2.0 }}, {"after": "3d"}]}`)
	equal(t, "the first action", result.Action.ID, "a-1")
	equal(t, "the steps", len(result.Actions), 3)
	testkit.Eventually(t, "each step has its row in the list", func() bool {
		listed := get[wire.Page](r, "/v1/actions?kind=nudge").Actions
		return len(listed) == 3 && listed[2].Step == 3 && listed[2].Steps == 3
	})
	equal(t, "a step's payload", string(r.timeline("nudge", "cart").Actions[1].Payload), `{ "b":"<", "b":2.0 }`)

	r.Advance(day + time.Hour)
	equal(t, "the first job", testkit.Receive(t, ran), `1/3 1`)
	equal(t, "the second job", testkit.Receive(t, ran), `2/3 { "b":"<", "b":2.0 }`)
	cancelled := post[wire.CancelResult](r, "/v1/cancel", `{"kind": "nudge", "key": "cart"}`)
	equal(t, "the cancel", cancelled.Outcome, action.Cancelled)
	r.Advance(3 * day)
	equal(t, "the jobs after the cancel", len(ran), 0)
}

func TestABadSequenceIsRefusedWithItsStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	deep := strings.Repeat("[", 65) + strings.Repeat("]", 65)
	for rest, cause := range map[string]string{
		`[]`:                                "1 to 64 steps, not 0",
		`{"after": "1h"}`:                   "must be an array",
		`["1h"]`:                            "step 1: it must be an object",
		`[{"after": "1h"}, {}]`:             "step 2: at or after is needed",
		`[{"after": 60}]`:                   "step 1: after must be a string",
		`[{"at": "tomorrow"}]`:              "step 1: at ",
		`[{"after": "1h", "tags": []}]`:     `unknown field "tags"`,
		`[{"after": "1h", "after": "2h"}]`:  "step 1: after is given twice",
		`[{"after": "1h"}, {"after":"1h"}]`: "counts from the stamp",
		`[{"after": "1h"}], "after": "1h"`:  "cannot go with at or after",
		`[{"after": "1h"}], "every": "1h"`:  "cannot go with a series",

		`[{"after": "1h", "payload": ` + deep + `}]`: "step 1: payload is nested too deep",
	} {
		body := `{"kind": "nudge", "key": "cart", "sequence": ` + rest + `}`
		r.refused(r.do(http.MethodPost, "/v1/schedule", body), http.StatusBadRequest, "sequence", cause)
	}
}
