//go:build fault && linux

package fault

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// step is an operation of a history. It returns the next states that fit what was seen.
type step func(keyState) []keyState

// possibleStates is every state that a key can be in after a part of its history.
// There are several, since no one sees just when a worker writes or a retention ends.
type possibleStates map[keyState]bool

// endings has, for each action, when a handler or an undo first ended in each way.
type endings [maxCommands]map[string]int64

func (k *key) endings(runs map[string][]run) (e endings) {
	for place, c := range k.commands {
		e[place] = map[string]int64{}
		for _, r := range runs[c.task.ID] {
			state := map[ending]string{succeeded: completed, gaveUp: parked}[r.Ending]
			if r.Undo && r.Ending == succeeded {
				state = compensated
			}
			if first, ok := e[place][state]; !ok || r.Ended.UnixNano() < first {
				e[place][state] = r.Ended.UnixNano()
			}
		}
	}
	return e
}

// work returns the states that one write of a worker can lead to by a given time.
// A worker may record only an ending that a journal has.
func (k *key) work(s keyState, ended *endings, by int64) (next []keyState) {
	for place, a := range s.actions {
		move := func(state string, from int64, thenUndo bool) {
			if from = max(s.clock, from-clockGrain); from > by {
				return
			}
			moved := s
			moved.clock = from
			if thenUndo {
				state = compensating
			}
			moved.actions[place].become(state, window{from, math.MaxInt64})
			next = append(next, moved)
		}
		end := func(state string, thenUndo bool) {
			if at, ok := ended[place][state]; ok {
				move(state, at, thenUndo)
			}
		}
		switch {
		case a.state == waiting && k.isNext(s, place):
			move(started, k.due(s, place).UnixNano(), false)
		case a.state == compensating:
			end(compensated, false)
		case a.state == started:
			end(completed, a.undoAsked)
			if a.stopping {
				move(aborted, s.clock, k.canUndo(a))
			} else if !a.hasReached(parked) {
				end(parked, k.canUndo(a))
			}
		}
	}
	return next
}

// isNext allows one action at a time, in the order of the fire times.
func (k *key) isNext(s keyState, place int) bool {
	for i, a := range s.actions {
		if a.isUnderWay() || a.state == waiting && k.due(s, i).Before(k.due(s, place)) {
			return false
		}
	}
	return true
}

// clockGrain is how far a command's time may lie before the call, as it is cut to whole microseconds.
const clockGrain = int64(time.Microsecond)

// given is the step of a call. One in doubt may have had no effect. If it lands after it has returned, it
// still follows the record that it was decided on, so its place among the writes lies within the call.
func (k *key) given(c call) step {
	return func(s keyState) (next []keyState) {
		if c.inDoubt {
			next = append(next, s)
		}
		s.clock = max(s.clock, c.sent.UnixNano()-clockGrain)
		now := window{s.clock, c.returned.UnixNano()}
		if now.earliest > now.latest {
			return next
		}
		for _, s := range k.expire(s, now) {
			for _, r := range k.decide(s, c.place, now) {
				if c.inDoubt || r.answer == c.answer {
					next = append(next, r.keyState)
				}
			}
		}
		return next
	}
}

func observed(fits func(keyState) bool) step {
	return func(s keyState) []keyState {
		if fits(s) {
			return []keyState{s}
		}
		return nil
	}
}

// shows reports whether a reading is that of a state, less what may have outlived the retention.
func (r reading) shows(s keyState) bool {
	for place, a := range s.actions {
		expired := a.settled != window{} && a.settled.earliest < r.returned.Add(-retention).UnixNano()
		if r.states[place] != a.state && (r.states[place] != absent || !expired) {
			return false
		}
	}
	return true
}

// history has the clients' calls, and what the handlers' runs and the readings prove.
func (k *key) history(runs map[string][]run) (history []porcupine.Operation) {
	note := func(from, until time.Time, s step) {
		history = append(history, porcupine.Operation{Input: s, Output: until.UnixNano(), Call: from.UnixNano(), Return: until.UnixNano()})
	}
	for _, c := range k.calls {
		if (c.inDoubt || c.err == nil) && !c.mayBeStale {
			note(c.sent, c.returned, k.given(c))
		}
	}
	for place, c := range k.commands {
		for _, r := range runs[c.task.ID] {
			dueFrom, _ := k.dueOf(place, r)
			if r.Began.Before(k.commands[dueFrom].due) {
				continue // That is another rule's to report.
			}
			note(r.Began, r.Began, observed(func(s keyState) bool {
				a := s.actions[place]
				return a.hasReached(started) && int(a.dueFrom) == dueFrom && (!r.Undo || a.hasReached(compensating))
			}))
		}
	}
	// A reading during the faults may be stale, so it proves only that the state has been reached.
	for _, seen := range k.sightings {
		note(seen.at, seen.at, observed(func(s keyState) bool { return s.actions[seen.place].hasReached(seen.state) }))
	}
	if k.final.atRest {
		note(k.final.sent, k.final.returned, observed(k.final.shows))
	}
	return history
}

func (k *key) isLinearizable(runs map[string][]run) bool {
	ended := k.endings(runs)
	return porcupine.CheckOperations(porcupine.Model{
		Init:  func() any { return possibleStates{{}: true} },
		Equal: func(a, b any) bool { return maps.Equal(a.(possibleStates), b.(possibleStates)) },
		Step: func(state, input, until any) (bool, any) {
			// The workers may have written any number of times since the last step.
			before, after := maps.Clone(state.(possibleStates)), possibleStates{}
			for open := slices.Collect(maps.Keys(before)); len(open) > 0; open = open[1:] {
				for _, s := range k.work(open[0], &ended, until.(int64)) {
					if !before[s] {
						before[s], open = true, append(open, s)
					}
				}
				for _, s := range input.(step)(open[0]) {
					after[s] = true
				}
			}
			return len(after) > 0, after
		},
	}, k.history(runs))
}
