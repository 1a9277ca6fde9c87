package engine

import (
	"context"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// EncodeSteps gives the steps of a command, which has been checked, the payloads that are to be stored.
// Each is encoded by itself, so that it can be read, carried and dropped without the others.
func (e *Engine) EncodeSteps(ctx context.Context, c *command.Command) (anyEncoded bool, err error) {
	if !c.When.IsSequence() {
		return false, nil
	}
	steps := c.When.Steps()
	for i := range steps {
		step := &steps[i]
		if step.Payload, err = e.EncodePayload(ctx, c.Kind, c.Key, step.Payload); err != nil {
			return false, err
		}
		step.Encoded = coding.IsEncoded(step.Payload)
		anyEncoded = anyEncoded || step.Encoded
	}
	c.When = rules.Sequence(steps)
	return anyEncoded, nil
}

// stepsForLog is [Engine.payloadForLog] for the steps of a checked schedule.
func (e *Engine) stepsForLog(ctx context.Context, c *command.Command, schedule rules.Schedule) (rules.Command, error) {
	e.awaitSettings(ctx)
	encoded, err := e.EncodeSteps(ctx, c)
	if err == nil && encoded {
		err = e.rememberEncryption(ctx, true)
	}
	schedule.When = c.When
	return schedule, err
}

// costOfSteps is about the room that a sequence takes beyond that of one action.
// Each of a step's records has the state of all the steps, which is mostly the same text, and so is small once packed.
func costOfSteps(c *command.Command) (cost int64) {
	const packedStepBytes = 48
	steps := c.When.Steps()
	for _, step := range steps {
		cost += broker.Cost(len(c.Key)+len(steps)*packedStepBytes, len(step.Payload))
	}
	return cost
}
