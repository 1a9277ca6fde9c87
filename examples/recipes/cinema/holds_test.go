package main

import (
	"testing"
	"time"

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
	if must(expire.Cancel(ctx, "res-2")).WillRun() {
		t.Error("a payment in time did not stop the expiry")
	}
	env.Advance(2 * time.Minute)
	if len(released) != 1 || <-released != "F7" {
		t.Error("want F7 to be released, and no other seat")
	}
	if !must(expire.Cancel(ctx, "res-1")).WillRun() {
		t.Error("a late payment was not told of the expiry")
	}
}
