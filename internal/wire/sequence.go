package wire

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Step is one step of a sequence. It needs one of At and After. With no Payload, it has that of its request.
type Step struct {
	At      time.Time       `json:"at,omitzero"`
	After   *Duration       `json:"after,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// ShowSteps returns the steps of a sequence with this stamp, each with the fire time that it comes to.
func ShowSteps(when rules.When, stamp time.Time) (shown []Step) {
	for _, step := range when.Steps() {
		shown = append(shown, Step{At: step.When.From(stamp), Payload: step.Payload})
	}
	return shown
}

func (r ScheduleRequest) sequence() (rules.When, error) {
	if !r.At.IsZero() || r.After != nil {
		return rules.When{}, input.Refuse("sequence", "has the fire times in its steps, so it cannot go with at or after")
	}
	steps := make([]rules.Step, len(r.Sequence))
	for i, step := range r.Sequence {
		steps[i].Payload = step.Payload
		steps[i].When, steps[i].Invalid = fireTime(step.At, step.After)
	}
	return rules.Sequence(steps), nil
}

func (s Step) marshal() ([]byte, error) {
	if s.At.IsZero() && s.After == nil {
		return Marshal(s) // It will be refused, so its payload's bytes do not matter.
	}
	payload := s.Payload
	s.Payload = nil
	return marshalWithPayload(s, payload)
}

// withSequence adds steps to a JSON object that has other fields.
func withSequence(object []byte, steps []Step) ([]byte, error) {
	out, err := appendList(append(object[:len(object)-1], `,"sequence":`...), steps, Step.marshal)
	return append(out, '}'), err
}

// membership returns the part that a line of an export has in a sequence, or nil.
func (p Pending) membership() *rules.Membership {
	if p.Step == 0 && p.Steps == 0 {
		return nil
	}
	return &rules.Membership{Number: p.Step, Of: p.Steps, Plan: p.Plan, OwnGiveUp: p.OwnGiveUp}
}
