package scheduler_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAwaitGivesTheOutput(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	k.handle(func(_ context.Context, j *job) error { return j.SetOutput("sent " + j.Payload) })
	first := k.add("key", "first", time.Minute)
	outputs := make(chan string, 1)
	go func() {
		var output string
		if _, err := k.Await(k.ctx(), "key", first.ID, scheduler.Output(&output)); err != nil {
			t.Error(err)
		}
		outputs <- output
	}()
	env.Advance(time.Minute)
	equal(t, "the output", testkit.Receive(t, outputs), "sent first")

	for i := range 20 {
		k.add("key", strconv.Itoa(i), time.Duration(i+1)*time.Second)
	}
	env.Advance(time.Minute)
	var output string
	testkit.Must(k.Await(k.ctx(), "key", first.ID, scheduler.Output(&output)))(t)
	equal(t, "the output of an action that its key has forgotten", output, "sent first")

	final, err := k.Await(k.ctx(), "key", first.ID, scheduler.Output(new(int)))
	wantErrorText(t, err, "decode the output")
	equal(t, "the state beside the error", final.State, action.StateCompleted)
	wantRefusal(t, errorOf(k.Await(k.ctx(), "key", first.ID, scheduler.Output[string](nil))), "output", "nil")

	cancelled := k.add("other", "", time.Hour)
	testkit.Must(k.Cancel(k.ctx(), "other"))(t)
	testkit.Must(k.Await(k.ctx(), "other", cancelled.ID, scheduler.Output(&output)))(t)
	equal(t, "the output of a cancelled action", output, "")
}

func TestAwaitWithNoIDWaitsForAScheduleThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(func(context.Context, *job) error { return nil })
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(k.Await(brief, "key", "")), context.DeadlineExceeded)

	k.add("key", "replaced", time.Minute)
	last := k.add("key", "", time.Hour)
	env.Advance(time.Hour)
	equal(t, "the action", testkit.Must(k.Await(k.ctx(), "key", ""))(t).ID, last.ID)
}
