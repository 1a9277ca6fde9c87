package scheduler

import (
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// Sequence is 1 to 64 steps, which one schedule makes in place of the key's earlier actions. A step is [At] or [After],
// and then has the schedule's payload, or it comes from [Kind.Step]. Every delay counts from the stamp, and each step
// must be later than the one before. The payloads may be 256 KiB together.
//
// A step gives up when the next falls due, unless the schedule has a [GiveUpAfter]. Each is an action whose id is the
// schedule's, a dash and its number. A cancel with no id, or with the schedule's, stops all that remain.
func Sequence(steps ...When) When {
	var all []rules.Step
	for _, step := range steps {
		if when := rules.When(step); when.IsSequence() {
			all = append(all, when.Steps()...)
		} else {
			all = append(all, rules.Step{When: when})
		}
	}
	return When(rules.Sequence(all))
}

// Step is a step of a [Sequence] that has a payload of its own.
func (*Kind[T]) Step(when When, payload T) When {
	step := rules.Step{When: rules.When(when)}
	step.Payload, step.Invalid = command.EncodePayload(payload)
	return When(rules.Sequence([]rules.Step{step}))
}
