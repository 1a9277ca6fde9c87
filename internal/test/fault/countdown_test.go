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

// countdownScript makes a key with one action. Its pauses, resumes and cancels race the fire time, or each other.
func countdownScript(r *rand.Rand, k *key, start time.Time) {
	first := command{verb: countdown, send: start, due: start.Add(between(r, 300*time.Millisecond, 2*time.Second))}
	first.task = newTask(r)
	first.task.ID = actionID(k.name, 0)
	k.plan(r, first)
	for count := 2 + r.IntN(maxCommands-1); len(k.commands) < count; {
		c := command{verb: pick(r, pause, pause, pause, resume, resume, cancelKey)}
		if c.verb == pause {
			c.length = between(r, 100*time.Millisecond, 1500*time.Millisecond)
		}
		due := fireTimeAfter(k.commands[0], k.commands[1:])
		c.stamp, c.send = aim(r, due.Add(-pick(r, 0, 200*time.Millisecond)), k.commands[len(k.commands)-1])
		k.plan(r, c)
	}
}

func (cs *clients) sendToCountdown(ctx context.Context, k *key, try *call) (err error) {
	c := k.commands[try.place]
	kind, stamp := cs.kinds[c.client][k.kind], scheduler.IssuedAt(c.stamp)
	var result scheduler.CountdownResult
	switch c.verb {
	case pause:
		result, err = kind.PauseCountdown(ctx, k.name, c.length, stamp)
	case resume:
		result, err = kind.ResumeCountdown(ctx, k.name, stamp)
	default:
		var scheduled scheduler.ScheduleResult
		scheduled, err = kind.Schedule(ctx, k.name, c.task.padded(), scheduler.At(c.due),
			stamp, scheduler.Tenant(k.tenant()), scheduler.ID(c.task.ID))
		result.Outcome = scheduled.Outcome
		if result.Outcome == action.Cancelled {
			try.told.cancelled = []string{c.task.ID}
		}
	}
	try.answer.outcome = string(result.Outcome)
	return err
}

// fireTimeAfter is the model of a countdown: it takes the commands in the order of their stamps.
func fireTimeAfter(schedule command, commands []command) time.Time {
	due := schedule.due
	var pausedUntil time.Time
	for _, c := range slices.SortedFunc(slices.Values(commands), func(a, b command) int { return a.stamp.Compare(b.stamp) }) {
		switch isPaused := c.stamp.Before(pausedUntil); {
		case c.verb == resume && isPaused:
			due, pausedUntil = due.Add(-pausedUntil.Sub(c.stamp)), c.stamp
		case c.verb == pause && !isPaused && c.stamp.After(schedule.stamp) && c.stamp.Before(due):
			due, pausedUntil = due.Add(c.length), c.stamp.Add(c.length)
		}
	}
	return due
}

// possibleFireTimes has one for each set of pauses and resumes that may have reached the key before the start.
func (k *key) possibleFireTimes() (times []time.Time) {
	sets := [][]command{nil}
	for place, c := range k.commands {
		tried := func(_ command, try call) bool { return try.place == place }
		if c.verb != pause && c.verb != resume || !k.anyCall(c.verb, tried) {
			continue
		}
		var with [][]command
		for _, set := range sets {
			with = append(with, append(slices.Clone(set), c))
		}
		if k.anyCall(c.verb, func(_ command, try call) bool { return try.place == place && k.cameBeforeStart(try) }) {
			sets = with
		} else {
			sets = append(sets, with...)
		}
	}
	for _, set := range sets {
		times = append(times, fireTimeAfter(k.commands[0], set))
	}
	return times
}

func (k *key) cameBeforeStart(try call) bool {
	wasEarly := try.answered(action.Registered) && try.returned.Before(k.commands[0].due)
	return wasEarly || try.answered(action.Paused, action.Resumed)
}

func (v *verdict) judgeCountdown(k *key) {
	own, possible := k.commands[0], k.possibleFireTimes()
	runs := v.runsOfKey[k.name]
	for _, r := range runs {
		if _, asked := k.dueOf(0, r); !asked || r.ID != own.task.ID || r.PayloadID != r.ID {
			v.report(sameAction, k, fmt.Sprintf("%s ran as %s with the payload of %s", r.ID, r.BusinessKey, r.PayloadID))
		}
		// A fire time that has been moved is rounded to a microsecond.
		if !slices.ContainsFunc(possible, func(due time.Time) bool { return due.Sub(r.Due).Abs() <= time.Microsecond }) {
			v.report(timeLeftStays, k, fmt.Sprintf("%s was due %s after its first fire time", r.ID, r.Due.Sub(own.due)))
		}
	}
	// A cancel that was too late takes effect if a pause then moves the fire time past it.
	latest := slices.MaxFunc(possible, time.Time.Compare).Add(time.Microsecond)
	mayBeInTime := func(c command, _ call) bool { return c.stamp.After(own.stamp) && c.stamp.Before(latest) }
	switch {
	case len(runs) > 0 && runs[0].Due.After(own.due):
		v.counts["countdowns: ran after a pause"]++
	case len(runs) > 0:
		v.counts["countdowns: ran with no pause"]++
	case !k.anyCall(countdown, func(_ command, try call) bool { return try.answered(action.Scheduled, action.Duplicate) }):
	case k.anyCall(cancelKey, mayBeInTime):
		v.counts["countdowns: cancelled"]++
	default:
		v.report(nothingLost, k, own.task.ID+" was acknowledged, and never ran")
	}
}
