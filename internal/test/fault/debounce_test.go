//go:build fault && linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// debounceScript makes a key whose triggers and cancels come within the quiet time, race its end, or race each other.
func debounceScript(r *rand.Rand, k *key, start time.Time) {
	quiet := between(r, 200*time.Millisecond, 1500*time.Millisecond)
	k.maxWait = pick(r, 0, 0, 3*quiet/2)
	due := start
	for count := 2 + r.IntN(maxCommands-1); len(k.commands) < count; {
		place := len(k.commands)
		c := command{verb: trigger, send: start, task: newTask(r)}
		if place > 0 {
			c.verb = pick(r, trigger, trigger, trigger, trigger, trigger, cancelKey)
			c.stamp, c.send = aim(r, due.Add(-pick(r, 0, quiet/2)), k.commands[place-1])
		}
		if c.verb == trigger {
			due = c.send.Add(quiet)
			c.due, c.task.ID = due, actionID(k.name, place)
		}
		k.plan(r, c)
	}
}

func (v *verdict) judgeDebounce(k *key) {
	// ranAs has the action in which each trigger's payload ran.
	ranAs := map[int]string{}
	for _, r := range v.runsOfKey[k.name] {
		place := k.place(r.PayloadID)
		if place < 0 {
			v.report(sameAction, k, r.ID+" ran with the payload "+r.PayloadID)
			continue
		}
		own := k.commands[place]
		if id, ran := ranAs[place]; ran && id != r.ID {
			v.report(repeatsExplained, k, "the payload "+r.PayloadID+" ran in two actions")
		}
		ranAs[place] = r.ID
		// After a try in doubt, a repeat may be told of a later action, if the key has forgotten the one that ran.
		if k.anyCall(trigger, func(_ command, try call) bool { return try.place == place && try.answered(action.Cancelled) }) &&
			!k.anyCall(trigger, func(_ command, try call) bool { return try.place == place && try.inDoubt && try.sent.Before(r.Began) }) {
			v.report(answerIsFinal, k, "the payload "+r.PayloadID+" ran, and its trigger was answered cancelled")
		}
		if k.anyCall(trigger, func(c command, try call) bool {
			return try.answered(action.Scheduled) && try.told.actionID == r.ID && c.stamp.After(own.stamp)
		}) {
			v.report(latestPayload, k, r.ID+" ran with the payload "+r.PayloadID+", after it had taken a later trigger")
		}
		if due := k.earliestFireTime(own, r.ID); r.Began.Before(due) {
			v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, due.Sub(r.Began)))
		}
	}
	for _, try := range k.calls {
		if own := k.commands[try.place]; own.verb != trigger || !try.answered(action.Scheduled, action.Duplicate) {
			continue
		}
		if fate := k.fateOfTrigger(try, ranAs); fate != "" {
			v.counts["triggers acknowledged: "+fate]++
		} else {
			v.report(nothingLost, k, fmt.Sprintf("#%d was acknowledged, and neither its payload nor a later one ran", try.place))
		}
	}
}

// earliestFireTime is the fire time of an action's latest trigger, or else max_wait after any trigger that may have been its first.
func (k *key) earliestFireTime(latest command, id string) time.Time {
	times := []time.Time{latest.due}
	for _, try := range k.calls {
		if c := k.commands[try.place]; k.maxWait > 0 && c.verb == trigger && (try.inDoubt || try.told.actionID == id) {
			times = append(times, c.stamp.Add(k.maxWait))
		}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// fateOfTrigger says what became of an acknowledged trigger, or returns "".
func (k *key) fateOfTrigger(acknowledged call, ranAs map[int]string) string {
	own := k.commands[acknowledged.place]
	if _, ran := ranAs[acknowledged.place]; ran {
		return "ran"
	}
	for place := range ranAs {
		if k.commands[place].stamp.After(own.stamp) {
			return "a later payload ran"
		}
	}
	if k.anyCall(cancelKey, func(c command, try call) bool {
		return c.stamp.After(own.stamp) && (try.inDoubt || len(try.told.cancelled) > 0 || acknowledged.answered(action.Duplicate))
	}) {
		return "cancelled"
	}
	// A cancel that came before the action, or was too late for it, is remembered. It nullifies the action if a trigger
	// with an earlier stamp than its own then moves that past its stamp, just as it would have in the order of the stamps.
	if k.anyCall(trigger, func(mover command, try call) bool {
		return mover.stamp.After(own.stamp) && (try.inDoubt || try.answered(action.Cancelled) && try.told.actionID == acknowledged.told.actionID) &&
			k.anyCall(cancelKey, func(c command, _ call) bool { return !c.stamp.Before(mover.stamp) && c.stamp.Before(mover.due) })
	}) {
		return "cancelled when a later trigger had moved it"
	}
	return ""
}
