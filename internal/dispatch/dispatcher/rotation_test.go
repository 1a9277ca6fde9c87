package dispatcher

import (
	"maps"
	"testing"

	"github.com/unless/unless/internal/timers/hint"
)

// withBacklogs returns a dispatcher's state in which each of the tenants has ten actions due.
func withBacklogs(limits Limits, tenants ...hint.Tenant) *rotation {
	r := newRotation(mostRoom)
	r.setLimits(limits, 0)
	for i, id := range tenants {
		hints := make([]hint.Hint, 10)
		for j := range hints {
			hints[j].Tenant = id
		}
		r.add(id, uint64(i+1), 0, func() []hint.Hint { return hints })
	}
	return r
}

// expectTurns gives every turn that the limits allow, and checks how many each tenant got.
func expectTurns(t *testing.T, r *rotation, want map[hint.Tenant]int) {
	t.Helper()
	got := make(map[hint.Tenant]int)
	for turn, ok := r.next(0); ok; turn, ok = r.next(0) {
		got[turn.Tenant]++
		r.started(turn.Tenant, 0, 0)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the turns by tenant are %v, want %v", got, want)
	}
}

func TestATenantGetsExactlyItsConcurrency(t *testing.T) {
	const first, second hint.Tenant = 1, 2
	for _, limit := range []int{1, 3} {
		r := withBacklogs(Limits{TenantConcurrency: limit}, first, second)
		expectTurns(t, r, map[hint.Tenant]int{first: limit, second: limit})

		// One handler of the first tenant ends.
		r.release(first, 0)
		expectTurns(t, r, map[hint.Tenant]int{first: 1})
	}
}

func TestATenantWithNoLimitGetsATurnForEveryAction(t *testing.T) {
	expectTurns(t, withBacklogs(Limits{}, 1), map[hint.Tenant]int{1: 10})
}
