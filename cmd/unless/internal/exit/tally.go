package exit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unless/unless/action"
)

// Tally counts outcomes.
type Tally map[action.Outcome]int

func (t Tally) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%d %s", t[outcome], outcome))
	}
	return strings.Join(parts, ", ")
}

// Verdict returns [ErrDeclined] if any of the outcomes leaves a command undone.
func (t Tally) Verdict() error {
	for outcome := range t {
		if Declines(outcome) {
			return ErrDeclined
		}
	}
	return nil
}
