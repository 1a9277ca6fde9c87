package ingest_test

import (
	"testing"
	"time"

	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/test/testkit"
)

func TestRulesPauseAndResumeACountdown(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ofOrder := func(e ingest.Event[Order]) (ingest.Countdown, error) { return ingest.Countdown{Key: e.Data.ID}, nil }
	endless := ingest.PauseCountdown(s.closing, "order.paying", 0, ofOrder)
	if ingest.AddSource(t.Context(), s.Scheduler(), orders, endless) == nil {
		t.Fatal("a pause of no length was taken")
	}
	testkit.Check(t, ingest.AddSource(t.Context(), s.Scheduler(), orders,
		ingest.Schedule(s.closing, "order.placed", closeLater),
		ingest.PauseCountdown(s.closing, "order.paying", 20*time.Minute, ofOrder),
		ingest.ResumeCountdown(s.closing, "order.declined", ofOrder),
	))
	for _, id := range []string{"declined", "silent"} {
		s.publish("order.placed", `{"id":"`+id+`","shop":"a"}`)
		s.publish("order.paying", `{"id":"`+id+`"}`)
	}
	s.Advance(5 * time.Minute)
	s.publish("order.declined", `{"id":"declined"}`)
	s.Advance(29 * time.Minute)
	s.wantClosed()
	s.Advance(2 * time.Minute)
	s.wantClosed("declined")
	s.Advance(15 * time.Minute)
	s.wantClosed("declined", "silent")
}
