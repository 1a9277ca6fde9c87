package rules_test

import (
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/internal/rules"
)

// startChecked is the claim of a worker that has looked for operations as of this record.
func startChecked(seq uint64) rules.Start {
	return rules.Start{Claim: "claim", Lease: time.Minute, Checked: seq}
}

// A cancel-all may cover an action that was scheduled after the worker looked, so that action must not start.
func TestAClaimIsRefusedAnActionWhoseLabelsItHasNotChecked(t *testing.T) {
	for _, label := range []string{"tag=sale", "tenant=acme"} {
		t.Run(label, func(t *testing.T) {
			w := newWorld(t).run("schedule a due=1s " + label)
			checked := w.seq
			w.run("schedule b due=1s mode=replace " + label).run("at 2s")

			if err := w.decide(startChecked(checked)); !errors.Is(err, rules.ErrUnchecked) {
				t.Fatalf("a claim that checked only the replaced action got %v", err)
			}
			if err := w.decide(startChecked(w.seq)); err != nil {
				t.Fatalf("a claim that checked the last record got %v", err)
			}
			w.run("show -> a:cancelled b:started")
		})
	}
}

func TestAnActionWithoutLabelsNeedsNoCheck(t *testing.T) {
	w := newWorld(t).run("schedule a due=1s; at 2s")
	if err := w.decide(startChecked(0)); err != nil {
		t.Fatal(err)
	}
	w.run("show -> a:started")
}
