package scheduler_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestADigestsHandlerGetsItsItemsAsASlice(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, scheduler.Mode(action.ModeDigest), scheduler.MaxItems(3), scheduler.MaxWait(2*time.Hour))
	delivered := make(chan string, 10)
	testkit.Check(t, p.HandleDigest(func(_ context.Context, j *scheduler.Job[[]string]) error {
		delivered <- strings.Join(j.Payload, " ")
		return nil
	}))
	add := func(item string) action.Action { return p.add("key", item, time.Hour, scheduler.ItemID(item)) }

	first := add("a")
	add("withdrawn")
	p.cancel(action.Cancelled, "key", scheduler.ItemID("withdrawn"))
	add("b")
	found, items, err := p.GetDigest(p.ctx(), "key", first.ID)
	testkit.Check(t, err)
	equal(t, "the count", found.Items, 2)
	equalSlices(t, "the items", items, []string{"a", "b"})

	add("c")
	env.Advance(0)
	equal(t, "the full digest", testkit.Receive(t, delivered), "a b c")
	add("d")
	p.add("other", "alone", 2*time.Hour, scheduler.Mode(action.ModeReplace))
	env.Advance(2 * time.Hour)
	equal(t, "the next digest", testkit.Receive(t, delivered), "d")
	equal(t, "an action in another mode", testkit.Receive(t, delivered), "alone")

	wantRefusal(t, errorOf(p.Cancel(p.ctx(), "key", scheduler.ItemID(""))), "item", "must be 1 to 128")
	wantRefusal(t, errorOf(p.Erase(p.ctx(), "key", scheduler.ItemID("a"))), "item", "goes only with")
}

func TestACancelAllTakesTheItemsThatWereIssuedBeforeIt(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, scheduler.Mode(action.ModeDigest))
	p.handle(succeed)
	add := func(item string, ago time.Duration) action.Action {
		stamp := scheduler.IssuedAt(env.Now().Add(-ago))
		return p.add("key", item, time.Hour, scheduler.ItemID(item), scheduler.Tags("post:7"), stamp)
	}
	digest := add("before", 3*time.Minute)
	add("after", time.Minute)
	stamp := scheduler.IssuedAt(env.Now().Add(-2 * time.Minute))
	testkit.Must(p.s.CancelAll(p.ctx(), scheduler.Selector{Tag: "post:7"}, stamp))(t)
	add("late", 4*time.Minute)

	env.Advance(time.Hour)
	found, items, err := p.GetDigest(p.ctx(), "key", digest.ID)
	testkit.Check(t, err)
	equalSlices(t, "the items", items, []string{"after"})
	contains(t, "the error of a handler for one payload", found.LastError, "needs HandleDigest")
}
