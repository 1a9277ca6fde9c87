package sqltx

import (
	"encoding/json"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// stepTimes returns the steps of a command that has been fixed, without their payloads.
func stepTimes(c *command.Command) []wire.Step {
	steps := wire.ShowSteps(c.When, c.IssuedAt)
	for i := range steps {
		steps[i].Payload = nil
	}
	return steps
}

// stepPayloads returns the payloads of a command's steps, or nil if none has its own.
// They go beside the steps, as bytes, since one that a codec has made is not JSON.
func stepPayloads(c *command.Command) [][]byte {
	steps := c.When.Steps()
	var payloads [][]byte
	for i, step := range steps {
		if len(step.Payload) == 0 {
			continue
		}
		if payloads == nil {
			payloads = make([][]byte, len(steps))
		}
		payloads[i] = step.Payload
	}
	return payloads
}

// restoreSteps gives a sequence what the envelope has for it.
func (e envelope) restoreSteps(c *command.Command) error {
	c.OwnGiveUp = c.OwnGiveUp && !e.KindGiveUp
	if len(e.StepPayloads) == 0 {
		return nil
	}
	steps := c.When.Steps()
	if len(e.StepPayloads) != len(steps) {
		return input.Refuse("step_payloads", "must have one entry for each step of the sequence")
	}
	for i, payload := range e.StepPayloads {
		encoded := command.IsEncoded(payload)
		if len(payload) > 0 && !encoded && !json.Valid(payload) {
			return rules.RefuseStep(i, input.Refuse("payload", "is not valid JSON"))
		}
		steps[i].Payload, steps[i].Encoded = payload, encoded
	}
	c.When = rules.Sequence(steps)
	return nil
}

// actionID returns the id that a schedule gives to its action, or to one of its steps if the number is not 0.
func actionID(scheduleID string, step int) string {
	if step == 0 {
		return scheduleID
	}
	return rules.StepID(scheduleID, step)
}
