//go:build fault && linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// partialEraseScript makes a key with a stamped erase, which covers the first action and keeps up to three later ones.
// It comes as one of those starts, runs, is parked with its progress, or is carried by the cleaner.
func partialEraseScript(r *rand.Rand, k *key, start time.Time) {
	const ms = time.Millisecond
	k.plan(r, command{verb: add, send: start, due: start.Add(pick(r, 100*ms, year, year)), task: newTask(r)})
	stamp := start.Add(100 * ms)
	send := start.Add(pick(r, 2*time.Second, 2*time.Second, between(r, retention, 2*retention)))
	for count := 2 + r.IntN(2); len(k.commands) < count; {
		c := command{verb: add, send: stamp.Add(between(r, ms, 200*ms)), task: newTask(r)}
		c.due = send.Add(pick(r, between(r, -50*ms, 50*ms), between(r, 0, 3*time.Second), year))
		c.task.Size = pick(r, 0, 1<<10, bufferFiller)
		k.plan(r, c)
	}
	if r.IntN(3) == 0 {
		place := len(k.commands)
		k.plan(r, command{verb: add, send: stamp.Add(ms), due: stamp.Add(time.Second), task: task{GivesUp: true}})
		k.plan(r, command{verb: retryParked, target: place, send: send.Add(between(r, 0, 3*time.Second))})
	}
	k.plan(r, command{verb: erase, stamped: true, stamp: stamp, send: send})
}

// eraseAllScript is a tagScript with an erase-all. Half of the actions do not match, so most keys have one to keep.
func eraseAllScript(r *rand.Rand, k *key, start time.Time) {
	tagScript(r, k, start)
	k.commands[0].verb = eraseAll
	for place := 1; place < len(k.commands); place++ {
		c := &k.commands[place]
		c.unmatched = r.IntN(2) == 0
		c.task.Takes = pick(r, c.task.Takes, c.task.Takes, time.Second)
		c.task.Size = pick(r, 0, 1<<10, bufferFiller)
	}
}

// mayBeErased reports whether an erase-all that covers an action was acknowledged, or is in doubt.
func (k *key) mayBeErased(c command) bool {
	return k.nullifies(c) && k.anyCall(eraseAll, func(command, call) bool { return true })
}

// judgeEraseAll holds what the erase does not cover to every promise, as if there had been no erase.
func (v *verdict) judgeEraseAll(k *key) {
	op, uncovered := k.operation, 0
	for place := 1; place < len(k.commands); place++ {
		v.judgeTaggedRuns(k, place)
		if k.mayBeErased(k.commands[place]) {
			v.judgeCovered(k, place)
		} else {
			v.judgeUncovered(k, place)
			uncovered++
		}
	}
	switch _, answered := k.tries(0); {
	case answered.IsZero():
	case !op.forgotten.IsZero():
		v.counts["erase-alls: forgotten before they were seen done"]++
	case op.done.IsZero():
		v.report(operationsFinish, k, "the erase was acknowledged, and is not done")
	case op.outcomes[action.Spared] > uncovered:
		v.report(operationsFinish, k, fmt.Sprintf("%d were counted as spared, and only %d are not covered", op.outcomes[action.Spared], uncovered))
	default:
		v.counts["erase-alls: done"]++
		v.counts["erase-alls: actions counted as spared"] += op.outcomes[action.Spared]
	}
}

func (v *verdict) judgeUncovered(k *key, place int) {
	id := k.commands[place].task.ID
	_, answered := k.tries(place)
	switch {
	case len(v.runs[id]) > 0:
		v.counts["actions beside an erase-all: ran"]++
	case answered.IsZero() || k.wasRightlyStale(place):
		v.counts["actions beside an erase-all: never acknowledged"]++
	default:
		v.report(nothingLost, k, id+" is not covered by the erase, and never ran")
	}
}

// wasRightlyStale reports whether a schedule was turned away for a stamp that is
// older than the retention, or no newer than one that its key may have lost to the erase.
func (k *key) wasRightlyStale(place int) bool {
	own := k.commands[place]
	return k.anyCall(label, func(_ command, try call) bool {
		if try.place != place || !try.answered(action.Stale) {
			return false
		}
		erasing := k.anyCall(eraseAll, func(_ command, erase call) bool { return erase.sent.Before(try.returned) })
		overtaken := k.anyCall(label, func(c command, other call) bool {
			return k.taggedKey(other.place) == k.taggedKey(place) && other.place != place && other.sent.Before(try.returned) &&
				c.stamp.After(own.stamp) && !c.stamp.After(k.commands[0].stamp)
		})
		return try.returned.Sub(own.stamp) > retention || erasing && overtaken
	})
}

func (v *verdict) judgeCovered(k *key, place int) {
	id, done := k.commands[place].task.ID, k.operation.done
	sent, answered := k.tries(place)
	// A worker that lost its lease may call the handler when the erase has given up waiting for it.
	beganAfterDone := func(r run) bool { return r.Began.After(done) && (sent.After(done) || v.excuse(r) == "") }
	switch {
	case done.IsZero() || answered.IsZero() || answered.After(k.commands[0].stamp.Add(retention)):
		v.counts["actions under an erase-all: not judged, as it was not seen done or they may have come after its retention"]++
	case slices.ContainsFunc(v.runs[id], beganAfterDone):
		v.report(doneIsFinal, k, id+" began when the erase was done")
	default:
		v.counts["actions under an erase-all: none began when it was done"]++
	}
}
