package projections

import (
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker"
)

func TestABacklogThatNoWorkerCouldStartIsHeld(t *testing.T) {
	t.Parallel()
	due := time.Now()
	now := due.Add(time.Minute)
	counted := newTally()
	for shard := range 2 {
		waiting := action.Action{ID: "a", State: action.StateWaiting, DueAt: due}
		counted.apply(eventstore.Record{Key: strconv.Itoa(shard), Shard: shard, At: due, Actions: []action.Action{waiting}})
	}
	for name, c := range map[string]struct {
		obstacles obstacles
		status    Status
		held      int
	}{
		"nothing":      {obstacles{}, StatusFallingBehind, 0},
		"one shard":    {obstacles{heldShards: map[uint8]bool{1: true}}, StatusFallingBehind, 1},
		"both shards":  {obstacles{heldShards: map[uint8]bool{0: true, 1: true}}, StatusHeld, 2},
		"full storage": {obstacles{storageFull: true}, StatusHeld, 2},
		"a source":     {obstacles{limits: broker.KindLimits{Source: "orders"}}, StatusHeld, 2},
	} {
		if f := counted.stats(KindStats{}, c.obstacles, now); f.Status != c.status || f.Held != c.held {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}
