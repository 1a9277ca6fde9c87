//go:build fault && linux

package faulttest

import (
	"math"
	"time"

	"github.com/anishathalye/porcupine"
)

// This file restates the rules for the commands that the scripts give. It shares
// no code with package action, not even the names of outcomes and states.
const (
	absent    = ""
	waiting   = "waiting"
	started   = "started"
	completed = "completed"
	cancelled = "cancelled"

	scheduled  = "scheduled"
	duplicate  = "duplicate"
	registered = "registered"
	tooLate    = "too_late"
)

// keyState is all that a key remembers, by the place of each command.
type keyState struct {
	actions [maxCommands]string
	cancels [maxCommands]bool
}

// step is an operation of a history. It returns the next state, and whether what was seen fits.
type step func(keyState) (keyState, bool)

func (k *key) schedule(s keyState, place int) (keyState, answer) {
	var a answer
	made := k.commands[place]
	if s.actions[place] != absent {
		if a.outcome = duplicate; s.actions[place] == cancelled {
			a.outcome = cancelled
		}
		a.each[place] = a.outcome
		return s, a
	}
	a.outcome = scheduled
	for i, other := range k.commands {
		if made.verb == keep && s.actions[i] == waiting {
			return s, answer{outcome: duplicate}
		}
		if s.actions[i] == waiting && supersedes(made, other) {
			s.actions[i], a.each[i] = cancelled, cancelled
		}
		if s.actions[i] != absent && supersedes(other, made) || s.cancels[i] && k.covers(other, place) && other.stamp.Before(made.due) {
			a.outcome = cancelled
		}
	}
	if s.actions[place] = waiting; a.outcome == cancelled {
		s.actions[place] = cancelled
	}
	a.each[place] = a.outcome
	return s, a
}

func supersedes(later, earlier command) bool {
	return later.verb == replace && later.stamp.After(earlier.stamp) && later.stamp.Before(earlier.due)
}

func (k *key) covers(cancel command, place int) bool {
	if cancel.verb == cancelOne {
		return cancel.target == place
	}
	return !k.commands[place].stamp.After(cancel.stamp)
}

func (k *key) cancel(s keyState, place int) (keyState, answer) {
	cancel, a := k.commands[place], answer{outcome: registered}
	s.cancels[place] = true
	answerFor := func(i int) {
		if s.actions[i] == waiting && cancel.stamp.Before(k.commands[i].due) {
			s.actions[i] = cancelled
		}
		if a.each[i] = tooLate; s.actions[i] == cancelled {
			a.each[i] = cancelled
		}
		if a.outcome != tooLate {
			a.outcome = a.each[i]
		}
	}
	latest := -1
	for i, c := range k.commands {
		if s.actions[i] == absent || !k.covers(cancel, i) {
			continue
		}
		if s.actions[i] == waiting || s.actions[i] == started || c.due.After(cancel.stamp) {
			answerFor(i)
		}
		if latest < 0 || c.stamp.After(k.commands[latest].stamp) {
			latest = i
		}
	}
	// The latest is answered for if nothing else is, or if it has run in place of all that are.
	standsIn := latest >= 0
	for i := range k.commands {
		if standsIn && a.each[i] != absent {
			standsIn = s.actions[latest] != waiting && s.actions[latest] != cancelled && supersedes(k.commands[latest], k.commands[i])
		}
	}
	if standsIn {
		answerFor(latest)
	}
	return s, a
}

// start allows one action at a time, in the order of the fire times.
func (k *key) start(s keyState, place int) (keyState, bool) {
	for i, c := range k.commands {
		if s.actions[i] == started || s.actions[i] == waiting && c.due.Before(k.commands[place].due) {
			return s, false
		}
	}
	fits := s.actions[place] == waiting
	s.actions[place] = started
	return s, fits
}

// history has the clients' calls, and what the handlers' runs prove about starts and completions.
func (k *key) history(runs map[string][]run) (history []porcupine.Operation) {
	// An operation with no end may take effect at any later time. Last of all is as good as never.
	never := time.Unix(0, math.MaxInt64)
	note := func(from, until time.Time, s step) {
		history = append(history, porcupine.Operation{Input: s, Call: from.UnixNano(), Return: until.UnixNano()})
	}
	for _, c := range k.calls {
		apply := k.cancel
		if k.commands[c.place].schedules() {
			apply = k.schedule
		}
		given := func(s keyState) (keyState, bool) {
			s, a := apply(s, c.place)
			return s, c.inDoubt || a == c.answer
		}
		if c.inDoubt {
			note(c.sent, never, given)
		} else if c.err == nil {
			note(c.sent, c.returned, given)
		}
	}
	for place, c := range k.commands {
		began, done := never, never
		for _, r := range runs[c.task.ID] {
			if r.Began.Before(began) {
				began = r.Began
			}
			if r.Ending == succeeded && r.Ended.Before(done) {
				done = r.Ended
			}
		}
		// The first claim lies between the fire time and the first run. An early run is another rule's to report.
		if began.Before(never) && !began.Before(c.due) {
			note(c.due, began, func(s keyState) (keyState, bool) { return k.start(s, place) })
		}
		if done.Before(never) && !began.Before(c.due) {
			note(done, never, func(s keyState) (keyState, bool) {
				fits := s.actions[place] == started
				s.actions[place] = completed
				return s, fits
			})
		}
	}
	if k.final.settled {
		note(k.final.sent, k.final.returned, func(s keyState) (keyState, bool) { return s, s.actions == k.final.states })
	}
	return history
}

func (k *key) isLinearizable(runs map[string][]run) bool {
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return keyState{} },
		Step: func(state, input, _ any) (bool, any) {
			next, fits := input.(step)(state.(keyState))
			return fits, next
		},
	}, k.history(runs))
}
