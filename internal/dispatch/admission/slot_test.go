package admission_test

import (
	"testing"

	"github.com/unless/unless/internal/dispatch/admission"
)

func TestASlotIsFreeWhileItsResultIsRecordedUpToABound(t *testing.T) {
	g, freed := admission.Slots(1), 0
	take := func() *admission.Slot {
		slot, _ := g.Take(func() { freed++ })
		return slot
	}
	want := func(when string, free, timesFreed int, resting bool) {
		t.Helper()
		if rests, _ := g.Rest(epoch, 0); g.Free() != free || freed != timesFreed || rests != resting {
			t.Fatalf("%s: %d slots are free, %d were freed, and resting is %v", when, g.Free(), freed, rests)
		}
	}
	first := take()
	first.HandlerReturned()
	want("with one result to record", 1, 1, false)
	second := take()
	second.HandlerReturned()
	want("with more results than slots", 0, 1, false)
	second.Close()
	want("with the second recorded", 1, 2, false)
	first.Close()
	want("with both recorded", 1, 2, true)
}
