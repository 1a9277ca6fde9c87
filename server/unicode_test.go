package server

import (
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestAStoredPayloadThatAWorkerCouldNotReadFailsAlone(t *testing.T) {
	r := newPulled(t)
	deep := strings.Repeat("[", 2000) + strings.Repeat("]", 2000)
	broken := map[string]string{"half": `"hi \ud83d"`, "latin": "\"caf\xe9\"", "deep": deep}
	for key, payload := range broken {
		// The HTTP API takes none of these, so they go straight to the log.
		schedule := rules.Schedule{ID: key, Stamp: rules.Stamp{IssuedAt: r.Now()}, When: rules.After(0), Payload: []byte(payload)}
		_, _, err := testkit.Engine(r.Scheduler()).Execute(t.Context(), "job", key, schedule)
		testkit.Check(t, err)
	}
	r.due("sound")
	var claimed []string
	testkit.Eventually(t, "every action has been tried", func() bool {
		for _, j := range post[wire.ClaimResult](r, "/v1/claim", `{"kind":"job","max":9,"wait":"100ms"}`).Jobs {
			claimed = append(claimed, j.Action.Key)
		}
		for _, key := range []string{"half", "latin", "deep", "sound"} {
			if r.timeline("job", key).Actions[0].State == action.StateWaiting {
				return false
			}
		}
		return true
	})
	equal(t, "the jobs", strings.Join(claimed, " "), "sound")
	for key, mended := range map[string]string{"half": `"hi \ufffd"`, "latin": "\"caf\uFFFD\""} {
		testkit.Eventually(t, "the error is on record", func() bool {
			return strings.Contains(r.timeline("job", key).Actions[0].LastError, "so no worker can be given it")
		})
		equal(t, "the payload that is shown", string(r.timeline("job", key).Actions[0].Payload), mended)
	}
}
