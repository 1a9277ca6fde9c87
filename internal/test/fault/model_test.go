//go:build fault && linux

package fault

import (
	"slices"
	"time"
)

// This file restates the rules for the commands that the scripts give. It shares
// no code with package action, not even the names of outcomes and states.
const (
	absent       = ""
	waiting      = "waiting"
	started      = "started" // Also between two attempts, which no answer tells apart.
	parked       = "failed"
	compensating = "compensating"
	completed    = "completed"
	cancelled    = "cancelled"
	aborted      = "aborted"
	compensated  = "compensated"

	scheduled      = "scheduled"
	duplicate      = "duplicate"
	stale          = "stale"
	registered     = "registered"
	tooLate        = "too_late"
	stopping       = "stopping"
	rescheduled    = "rescheduled"
	retried        = "retried"
	erased         = "erased"
	notFound       = "not_found"
	notCompensable = "not_compensable"
	superseded     = "superseded"
	// These stand for the lists of an answer, and for the error that names the field tenant.
	spared  = "spared"
	kept    = "kept"
	refused = "refused"
)

var (
	settledStates = []string{completed, cancelled, aborted, compensated}
	allStates     = append([]string{waiting, started, parked, compensating}, settledStates...)
)

// window bounds a moment that the test cannot see, in Unix nanoseconds.
type window struct{ earliest, latest int64 }

// keyState is all that a key remembers, by the place of each command.
type keyState struct {
	actions [maxCommands]actionState
	// cancels has the arrival of each remembered cancel.
	cancels [maxCommands]window
	// forgotten is the newest stamp that the key has forgotten.
	forgotten window
	// erasedAt is the newest stamp of an erase.
	erasedAt window
	// clock is the earliest time at which the key's next write can be decided.
	clock int64
}

type actionState struct {
	state               string
	settled             window
	stopping, undoAsked bool
	// overtaken says that a later replace has started, and is forgotten.
	overtaken bool
	// tombstone says that the action was cancelled, and that the key has forgotten all but its id.
	tombstone bool
	// dueFrom is the place of the command that gave the fire time. Like reached,
	// which has a bit for each state that the action has been in, it outlasts forgetting.
	dueFrom, reached uint8
}

func bit(state string) uint8 { return 1 << slices.Index(allStates, state) }

func (a actionState) hasReached(state string) bool { return a.reached&bit(state) != 0 }
func (a actionState) isUnderWay() bool             { return a.state == started || a.state == compensating }

func (a actionState) isUnsettled() bool {
	return a.state != absent && !slices.Contains(settledStates, a.state)
}

func (a *actionState) become(state string, at window) {
	a.state, a.settled, a.stopping, a.undoAsked = state, window{}, false, false
	a.reached |= bit(state)
	if slices.Contains(settledStates, state) {
		a.settled = at
	}
}

func (k *key) due(s keyState, place int) time.Time { return k.commands[s.actions[place].dueFrom].due }

func (k *key) canUndo(a actionState) bool { return k.kind == undoKind && a.hasReached(started) }

// result is one way in which a command can turn out.
type result struct {
	keyState
	answer answer
}

// decide returns each way in which a command can turn out, if it is decided within the window.
func (k *key) decide(s keyState, place int, now window) []result {
	if k.belongsToAnother(s, place) {
		return []result{{s, answer{outcome: refused}}}
	}
	switch k.commands[place].verb {
	case replace, add, keep:
		return k.schedule(s, place, now)
	case reschedule:
		return k.reschedule(s, place, now)
	case retryParked:
		return []result{k.retry(s, place, now)}
	case compensate:
		return []result{k.compensate(s, place, now)}
	case erase:
		return k.erase(s, place, now)
	default:
		return []result{k.cancel(s, place, now)}
	}
}

func otherTenants(a, b string) bool { return a != "" && b != "" && a != b }

// sees reports whether a command may change or show an action.
func (k *key) sees(command, action int) bool {
	return !otherTenants(k.commands[command].tenant, k.commands[action].tenant)
}

func (k *key) belongsToAnother(s keyState, place int) bool {
	for i := range k.commands {
		if s.actions[i].isUnsettled() && !k.sees(place, i) {
			return true
		}
	}
	return false
}

// stateFor returns the state of a command's target, as its tenant sees it.
func (k *key) stateFor(s keyState, place int) string {
	target := k.commands[place].target
	if !k.sees(place, target) {
		return absent
	}
	return s.actions[target].state
}

func answerOn(place int, outcome string) answer {
	a := answer{outcome: outcome}
	a.each[place] = outcome
	return a
}

func (k *key) schedule(s keyState, place int, now window) (results []result) {
	switch s.actions[place].state {
	case absent:
	case cancelled:
		return []result{{s, answerOn(place, cancelled)}}
	default:
		return []result{k.withSpared(result{s, answerOn(place, duplicate)}, place)}
	}
	// A repeat has the stamp of its original, so it is stale before a tombstone could answer it.
	stamp := k.commands[place].stamp.UnixNano()
	if stamp < now.latest-int64(retention) || stamp <= s.forgotten.latest {
		results = append(results, result{s, answer{outcome: stale}})
	}
	if stamp >= now.earliest-int64(retention) && stamp > s.forgotten.earliest {
		results = append(results, k.withSpared(k.admit(s, place, now), place))
	}
	return results
}

// withSpared lists the waiting actions that a replace has left.
func (k *key) withSpared(r result, place int) result {
	if k.commands[place].verb != replace || r.answer.outcome == cancelled {
		return r
	}
	for i, a := range r.actions {
		if a.state == waiting && i != place {
			r.answer.each[i] = spared
		}
	}
	return r
}

func (k *key) admit(s keyState, place int, now window) result {
	made, a := k.commands[place], answer{outcome: scheduled}
	if made.verb == keep && slices.ContainsFunc(s.actions[:], func(a actionState) bool { return a.state == waiting }) {
		return result{s, answer{outcome: duplicate}}
	}
	s.actions[place].dueFrom = uint8(place)
	for i, other := range k.commands {
		if s.actions[i].state == waiting && k.supersedes(s, place, i) {
			s.actions[i].become(cancelled, now)
			a.each[i] = cancelled
		}
		if s.actions[i].state != absent && k.supersedes(s, i, place) ||
			s.cancels[i] != (window{}) && k.covers(other, place) && (other.force || other.stamp.Before(made.due)) {
			a.outcome = cancelled
		}
	}
	if s.actions[place].become(waiting, now); a.outcome == cancelled {
		s.actions[place].become(cancelled, now)
	}
	a.each[place] = a.outcome
	return result{s, a}
}

func (k *key) supersedes(s keyState, later, earlier int) bool {
	c := k.commands[later]
	return k.isLaterReplace(later, earlier) && c.stamp.Before(k.due(s, earlier))
}

func (k *key) isLaterReplace(later, earlier int) bool {
	c := k.commands[later]
	return c.verb == replace && c.stamp.After(k.commands[earlier].stamp) && k.sees(later, earlier)
}

func (k *key) hasOvertaken(s keyState, later, earlier int) bool {
	a := s.actions[later]
	return a.state != absent && a.hasReached(started) && k.isLaterReplace(later, earlier)
}

func (k *key) covers(cancel command, place int) bool {
	if otherTenants(cancel.tenant, k.commands[place].tenant) {
		return false
	}
	if cancel.verb == cancelOne {
		return cancel.target == place
	}
	return !k.commands[place].stamp.After(cancel.stamp)
}

func (k *key) cancel(s keyState, place int, now window) result {
	cancel, a := k.commands[place], answer{outcome: registered}
	if s.cancels[place] == (window{}) {
		s.cancels[place] = now
	}
	answerFor := func(i int) {
		a.each[i] = k.cancelAction(&s.actions[i], cancel.force, cancel.stamp.Before(k.due(s, i)), now)
	}
	latest := -1
	for i, c := range k.commands {
		one := s.actions[i]
		if one.state == absent || !k.covers(cancel, i) {
			continue
		}
		if one.state == waiting || one.isUnderWay() || k.due(s, i).After(cancel.stamp) || cancel.force && one.state == parked {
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
			standsIn = s.actions[latest].hasReached(started) && k.supersedes(s, latest, i)
		}
	}
	if standsIn {
		answerFor(latest)
	}
	for _, outcome := range []string{cancelled, compensating, stopping, tooLate} {
		if slices.Contains(a.each[:], outcome) {
			a.outcome = outcome
		}
	}
	return result{s, a}
}

func (k *key) cancelAction(a *actionState, force, inTime bool, now window) (outcome string) {
	switch {
	case a.state == cancelled:
		return cancelled
	case a.state == waiting && (force || inTime):
		a.become(cancelled, now)
		return cancelled
	case a.state == compensating || a.state == compensated:
		return compensating
	case force && a.state == started:
		a.stopping = true
		return stopping
	case force && a.state == parked:
		a.become(aborted, now)
		return stopping
	case inTime && k.canUndo(*a):
		a.askForUndo(now)
		return compensating
	default:
		return tooLate
	}
}

func (a *actionState) askForUndo(now window) {
	if a.state == started {
		a.stopping, a.undoAsked = true, true
	} else {
		a.become(compensating, now)
	}
}

func (k *key) reschedule(s keyState, place int, now window) (results []result) {
	target := k.commands[place].target
	state, due := k.stateFor(s, place), k.due(s, target).UnixNano()
	if state == absent || state == cancelled {
		return []result{{s, answer{outcome: notFound}}}
	}
	if state != waiting || now.latest >= due {
		results = append(results, result{s, answerOn(target, tooLate)})
	}
	if state == waiting && now.earliest < due {
		s.actions[target].dueFrom = uint8(place)
		results = append(results, result{s, answerOn(target, rescheduled)})
	}
	return results
}

func (k *key) retry(s keyState, place int, now window) result {
	target := k.commands[place].target
	if k.stateFor(s, place) != parked {
		return result{s, answer{outcome: notFound}}
	}
	overtaken := s.actions[target].overtaken
	for i := range k.commands {
		overtaken = overtaken || k.hasOvertaken(s, i, target)
	}
	if overtaken && !k.commands[place].force {
		return result{s, answerOn(target, superseded)}
	}
	s.actions[target].become(started, now)
	return result{s, answerOn(target, retried)}
}

func (k *key) compensate(s keyState, place int, now window) result {
	target := k.commands[place].target
	switch a := &s.actions[target]; {
	case k.stateFor(s, place) == absent:
		return result{s, answer{outcome: notFound}}
	case a.state == compensating || a.state == compensated:
	case k.canUndo(*a):
		a.askForUndo(now)
	default:
		return result{s, answerOn(target, notCompensable)}
	}
	return result{s, answerOn(target, compensating)}
}

func (w window) orLater(other window) window {
	return window{max(w.earliest, other.earliest), max(w.latest, other.latest)}
}

func (k *key) forget(s keyState, place int) keyState {
	stamp := k.commands[place].stamp.UnixNano()
	s.forgotten = s.forgotten.orLater(window{stamp, stamp})
	for i := range k.commands {
		if a := &s.actions[i]; a.isUnsettled() && a.hasReached(started) && k.hasOvertaken(s, place, i) {
			a.overtaken = true
		}
	}
	was := s.actions[place]
	s.actions[place] = actionState{dueFrom: was.dueFrom, reached: was.reached, tombstone: was.state == cancelled}
	s.cancels[place] = window{}
	return s
}

// expire returns what a key may still remember within the window. Where the
// end of a retention may lie on either side of the moment, both are returned.
func (k *key) expire(s keyState, now window) []keyState {
	states := []keyState{s}
	for place := range k.commands {
		since := s.actions[place].settled.orLater(s.cancels[place])
		if since == (window{}) || since.earliest >= now.latest-int64(retention) {
			continue
		}
		for i, remembers := range states {
			if states[i] = k.forget(remembers, place); since.latest >= now.earliest-int64(retention) {
				states = append(states, remembers)
			}
		}
	}
	return states
}
