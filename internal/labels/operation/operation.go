// Package operation has the rules of a cancel-all's or an erase-all's own state: how it begins, takes its steps and is
// retired, and the marks that it leaves on keys. Like package rules, which decides what it does to one key, it has no I/O.
package operation

import (
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/internal/rules"
)

// ErrOvertaken refuses a step of an operation that another process has already recorded.
var ErrOvertaken = errors.New("unless: another process has taken this step of the operation")

// Command is something asked of a label's operations.
type Command interface {
	decide(d *decider) error
}

// Decision is what a command comes to. It holds only once it is stored.
type Decision struct {
	rules.SetOperations
	// ID is that of the operation which was begun or repeated.
	ID string
}

// Decide applies a command that arrives at the given time to a label's operations, which it leaves unchanged.
func Decide(operations []rules.Operation, command Command, now time.Time, retention time.Duration) (Decision, error) {
	d := decider{now: now.UTC().Truncate(time.Microsecond), retention: retention}
	d.Operations = slices.Clone(operations)
	if err := command.decide(&d); err != nil {
		return Decision{}, err
	}
	return d.Decision, nil
}

// Find returns the operation with this id, or nil.
func Find(operations []rules.Operation, id string) *rules.Operation {
	for i := range operations {
		if operations[i].ID == id {
			return &operations[i]
		}
	}
	return nil
}

// decider builds a decision.
type decider struct {
	Decision
	now       time.Time
	retention time.Duration
}

func (d *decider) after(wait time.Duration) time.Time { return roundUp(d.now.Add(wait)) }

// roundUp makes a time whole microseconds, as all wake times are.
func roundUp(t time.Time) time.Time {
	return t.Add(time.Microsecond - 1).Truncate(time.Microsecond)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
