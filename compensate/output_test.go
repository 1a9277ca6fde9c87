package compensate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/compensate"
	"github.com/unless/unless/internal/test/testkit"
)

func TestAStepSetsTheOutputEvenIfALaterAttemptCompletesTheAction(t *testing.T) {
	s, env := onFakeTime(t)
	steps := s.steps("a b c")
	steps[1].SetsOutput, steps[2].SetsOutput = true, true
	if err := compensate.HandleSteps(s.kind, steps); err == nil || !strings.Contains(err.Error(), "one output") {
		t.Fatalf("two steps that set the output got %v", err)
	}
	steps[2].SetsOutput = false
	s.during["c"] = failAtFirst(1, errDeclined)
	testkit.Check(t, compensate.HandleSteps(s.kind, steps))
	env.Advance(time.Minute)
	s.expect(action.StateCompleted, "a b c c", "")

	store := env.Scheduler().Store()
	last := testkit.Must(store.Last(t.Context(), "settle", "order-7"))(t)
	if output := testkit.Must(store.Output(t.Context(), last, s.made.ID))(t); string(output) != `"output of b"` {
		t.Errorf("the output is %s", output)
	}
}
