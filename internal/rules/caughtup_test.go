package rules_test

import (
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/internal/rules"
)

// A worker waits for its sources for one action. If another has taken that one's place, its cancel may be unread.
func TestAClaimIsRefusedAnActionThatIsDueAfterItsSourcesWereRead(t *testing.T) {
	w := newWorld(t).run("schedule a due=1s; schedule b due=3s mode=replace; at 2s")
	early := rules.Start{Claim: "claim", Lease: time.Minute, CaughtUp: w.now}
	w.run("at 3s")
	inTime := early
	inTime.CaughtUp = w.now
	w.run("at 4s")

	if err := w.decide(early); !errors.Is(err, rules.ErrNotCaughtUp) {
		t.Fatalf("a claim whose sources were read before the fire time got %v", err)
	}
	if err := w.decide(inTime); err != nil {
		t.Fatalf("a claim whose sources were read at the fire time got %v", err)
	}
	w.run("show -> a:cancelled b:started")
}
