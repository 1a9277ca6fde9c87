//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

const stepCount = 3

func (c command) stepID(step int) string { return fmt.Sprint(c.task.ID, "-", step+1) }

func (c command) stepDue(step int) time.Time { return c.due.Add(time.Duration(step) * c.length) }

// sequenceScript makes a key with a sequence, and with cancels and further sequences that are aimed at its steps.
func sequenceScript(r *rand.Rand, k *key, start time.Time) {
	k.stepsGiveUp = r.IntN(2) == 0
	var newest command
	for count := 1 + r.IntN(3); len(k.commands) < count; {
		place := len(k.commands)
		c := command{verb: sequence, send: start}
		if place > 0 {
			c.verb = pick(r, sequence, cancelKey, cancelKey)
			c.stamp, c.send = aim(r, newest.stepDue(r.IntN(stepCount)), k.commands[place-1])
		}
		if c.verb == sequence {
			c.length, c.task = between(r, 100*time.Millisecond, time.Second).Truncate(time.Microsecond), newTask(r)
			c.due, c.task.ID = c.send.Add(c.length), actionID(k.name, place)
			newest = c
		}
		k.plan(r, c)
	}
}

func (cs *clients) sendSequence(ctx context.Context, k *key, try *call) error {
	c := k.commands[try.place]
	kind := cs.kinds[c.client][k.kind]
	var steps []scheduler.When
	for step := range stepCount {
		payload := c.task
		payload.ID = c.stepID(step)
		steps = append(steps, kind.Step(scheduler.At(c.stepDue(step)), payload.padded()))
	}
	options := []scheduler.ScheduleOption{scheduler.IssuedAt(c.stamp), scheduler.Tenant(k.tenant()), scheduler.ID(c.task.ID)}
	if !k.stepsGiveUp {
		options = append(options, scheduler.GiveUpAfter(0))
	}
	result, err := kind.Schedule(ctx, k.name, task{}, scheduler.Sequence(steps...), options...)
	try.answer.outcome = string(result.Outcome)
	for _, a := range slices.Concat(result.Actions, result.Replaced) {
		if a.State == action.StateCancelled {
			try.told.cancelled = append(try.told.cancelled, a.ID)
		}
	}
	return err
}

func (v *verdict) judgeSequences(k *key) {
	for place, c := range k.commands {
		if c.verb != sequence {
			continue
		}
		// A sequence is written as a whole, so one step that ran shows that all are on record.
		isRecorded := k.anyCall(sequence, func(_ command, try call) bool {
			return try.place == place && try.answered(action.Scheduled, action.Duplicate)
		})
		for step := range stepCount {
			isRecorded = isRecorded || len(v.runs[c.stepID(step)]) > 0
		}
		for step := range stepCount {
			if isRecorded {
				v.judgeStep(k, c, step)
			}
		}
	}
}

func (v *verdict) judgeStep(k *key, c command, step int) {
	id, due := c.stepID(step), c.stepDue(step)
	runs := v.runs[id]
	for _, r := range runs {
		if r.PayloadID != id || !r.Due.Equal(due) {
			v.report(sameAction, k, fmt.Sprintf("%s ran as %s with the payload of %s", id, r.BusinessKey, r.PayloadID))
		}
	}
	isInTime := func(other command, _ call) bool { return other.stamp.After(c.stamp) && other.stamp.Before(due) }
	switch {
	case slices.ContainsFunc(runs, func(r run) bool { return r.Ending == succeeded }):
		v.counts["steps: completed"]++
	case len(runs) == 0 && (k.anyCall(cancelKey, isInTime) || k.anyCall(sequence, isInTime)):
		v.counts["steps: cancelled or replaced"]++
	case k.gaveWay(c, step):
		v.counts["steps: given up for the next"]++
	default:
		v.report(nothingLost, k, id+" is on record, and no handler finished it")
	}
}

// gaveWay reports whether a step was given up when the next was due, or may have been so while no one could read that.
func (k *key) gaveWay(c command, step int) bool {
	if !k.stepsGiveUp || step+1 == stepCount {
		return false
	}
	nextDue := c.stepDue(step + 1)
	if at, known := k.givenUp[c.stepID(step)]; known {
		return !at.Before(nextDue)
	}
	return slices.ContainsFunc(k.unread, func(w window) bool { return w.latest >= nextDue.UnixNano() })
}
