package main

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestOnlyTheUnpaidHoldExpires(t *testing.T) {
	ctx, env := t.Context(), schedulertest.New(t, schedulertest.Config{})
	released := make(chan string, 2)
	expire := must(defineExpiry(env.Scheduler(), func(seat string) { released <- seat }))
	must(expire.Schedule(ctx, "res-1", Hold{Seat: "F7"}, scheduler.After(15*time.Minute)))
	must(expire.Schedule(ctx, "res-2", Hold{Seat: "F8"}, scheduler.After(15*time.Minute)))

	env.Advance(14 * time.Minute)
	if got := must(expire.Cancel(ctx, "res-2")).Outcome; got != action.Cancelled {
		t.Errorf("a payment in time got %s", got)
	}
	env.Advance(2 * time.Minute)
	if len(released) != 1 || <-released != "F7" {
		t.Error("want F7 to be released, and no other seat")
	}
	if got := must(expire.Cancel(ctx, "res-1")).Outcome; got != action.TooLate {
		t.Errorf("a late payment got %s", got)
	}
}
