package rules

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// MaxSteps is how many steps a sequence may have.
const MaxSteps = maxUnsettled

// Step is one step of a sequence, as a user gives it.
type Step struct {
	When When
	// Payload is empty if the step has that of its schedule. Encoded says that a codec made it.
	Payload []byte
	Encoded bool
	// Invalid is a refusal that was found while the step was built.
	Invalid error
}

// Sequence is the fire times of several steps, which one schedule makes.
func Sequence(steps []Step) When { return When{steps: new(slices.Clone(steps))} }

// IsSequence reports whether it has steps.
func (w When) IsSequence() bool { return w.steps != nil }

// Steps returns a copy of the steps of a sequence, or else nil.
func (w When) Steps() []Step {
	if w.steps == nil {
		return nil
	}
	return slices.Clone(*w.steps)
}

// Fixed turns the delay of a single fire time, or those of a sequence, into the instants that they come to.
func (w When) Fixed(stamp time.Time) When {
	if !w.IsSequence() {
		return At(w.From(stamp))
	}
	steps := w.Steps()
	for i := range steps {
		if !steps[i].When.repeats {
			steps[i].When = steps[i].When.Fixed(stamp)
		}
	}
	return When{steps: &steps}
}

// Plan returns a hash of the fire times of a sequence, or nothing if it is none.
func (w When) Plan(stamp time.Time) string {
	if !w.IsSequence() {
		return ""
	}
	var times []byte
	for _, step := range *w.steps {
		times = step.When.From(stamp).AppendFormat(times, time.RFC3339Nano)
	}
	return hashText(string(times))
}

// ShortestGap returns the least time between two steps of a sequence, or 0 if there are no two.
func (w When) ShortestGap(stamp time.Time) (shortest time.Duration) {
	steps := w.Steps()
	for i := 1; i < len(steps); i++ {
		shortest = shorter(shortest, steps[i].When.From(stamp).Sub(steps[i-1].When.From(stamp)))
	}
	return shortest
}

// RefuseStep turns the refusal of a field of the step at an index into one of the sequence.
func RefuseStep(index int, err error) error {
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		return input.Refuse("sequence", "has a bad step %d: %s %s", index+1, refused.Field, refused.Problem)
	}
	return err
}

func (w When) validateSteps(stamp, now time.Time) error {
	steps := *w.steps
	if len(steps) == 0 || len(steps) > MaxSteps {
		return input.Refuse("sequence", "must have 1 to %d steps, not %d", MaxSteps, len(steps))
	}
	for i, step := range steps {
		if step.When.repeats || step.When.IsSequence() {
			return input.Refuse("sequence", "has a bad step %d: it must have one fire time", i+1)
		}
		err := cmp.Or(
			step.Invalid,
			step.When.validate(stamp, now),
			validateAge(step.When, stamp, now),
			input.ValidatePayload(step.Payload, step.Encoded),
		)
		if err != nil {
			return RefuseStep(i, err)
		}
		if i > 0 && !step.When.From(stamp).After(steps[i-1].When.From(stamp)) {
			return input.Refuse("sequence",
				"has step %d no later than step %d; every delay counts from the stamp, not from the step before", i+1, i)
		}
	}
	return nil
}

// validateSequence checks what a schedule gives beside its steps, which are valid.
func (s Schedule) validateSequence() error {
	steps := *s.When.steps
	if s.Mode != "" && s.Mode != action.ModeReplace {
		return input.Refuse("mode", "cannot be %s for a sequence, which replaces the key's earlier schedules", s.Mode)
	}
	if input.ValidateID(StepID(s.ID, MaxSteps)) != nil {
		return input.Refuse("id", "must be at most 125 bytes long for a sequence, whose steps add their numbers to it")
	}
	size, encoded := 0, s.Encoded
	if s.sharesPayload() {
		size = len(s.Payload)
	}
	for _, step := range steps {
		size += len(step.Payload)
		encoded = encoded || step.Encoded
	}
	if gap := s.When.ShortestGap(s.IssuedAt); gap > 0 && s.Grace >= gap && !s.OwnGiveUp {
		return input.Refuse("grace", "(%s) must be shorter than the time between any two steps (%s)", s.Grace, gap)
	}
	return input.ValidateStepPayloads(size, encoded)
}

// sharesPayload reports whether any step has the payload of its schedule.
func (s Schedule) sharesPayload() bool {
	return slices.ContainsFunc(*s.When.steps, func(step Step) bool { return len(step.Payload) == 0 })
}

// StepID returns the id of a step, from that of its schedule.
func StepID(sequenceID string, number int) string { return sequenceID + "-" + strconv.Itoa(number) }
