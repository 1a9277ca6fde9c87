package timers

import (
	"fmt"
	"testing"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

func TestABurstEndsInSmallMessagesUnlessReadyIsBehind(t *testing.T) {
	k := &shardKeeper{shared: shared{ns: &broker.Namespace{Name: "n"}}}
	due := make([]timer, 18)
	for i := range due {
		due[i].Hint = hint.Hint{Name: fmt.Sprint("kind.", i)}
	}
	for fewest, want := range map[int]string{1: "[2 2 1 1 1 1 1 1 1 1 1 1 1 1 1 1]", hintsWhenBehind: "[8 8 2]"} {
		var sizes []int
		toReady, _ := k.messages(due, fewest)
		for _, msg := range toReady {
			hints, err := hint.Decode(msg.Data, 1)
			if err != nil {
				t.Fatal(err)
			}
			sizes = append(sizes, len(hints))
		}
		if got := fmt.Sprint(sizes); got != want {
			t.Errorf("with at least %d in each, the messages hold %s, want %s", fewest, got, want)
		}
	}
}
