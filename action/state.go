package action

import (
	"context"
	"errors"
	"sync"

	"github.com/looplab/fsm"
)

// State is where an action stands in its life.
type State string

const (
	// StateWaiting has not started, even if it is overdue.
	StateWaiting State = "waiting"
	// StateStarted has an attempt under way.
	StateStarted State = "started"
	// StateRetrying waits for its next attempt.
	StateRetrying State = "retrying"
	// StateCompensating is being undone, or waits to be.
	StateCompensating State = "compensating"
	// StateFailed has used up its attempts or met a permanent error, and is parked.
	StateFailed State = "failed"
	// StateCompensationFailed is parked, as its undo failed for good.
	StateCompensationFailed State = "compensation_failed"
	// StateCompleted has run without error.
	StateCompleted State = "completed"
	// StateCancelled was taken back or replaced before it started.
	StateCancelled State = "cancelled"
	// StateMissed did not start within its time limit, or is an occurrence that its series left out.
	StateMissed State = "missed"
	// StateAborted was stopped after it had started, or ran past its deadline.
	StateAborted State = "aborted"
	// StateCompensated was undone.
	StateCompensated State = "compensated"
)

// States lists every state: the live ones, then the parked, then the settled.
func States() []State {
	return []State{
		StateWaiting, StateStarted, StateRetrying, StateCompensating,
		StateFailed, StateCompensationFailed,
		StateCompleted, StateCancelled, StateMissed, StateAborted, StateCompensated,
	}
}

// Live reports whether an action in this state moves on by itself.
func (s State) Live() bool {
	return s == StateWaiting || s == StateStarted || s == StateRetrying || s == StateCompensating
}

// Parked reports whether an action in this state waits for an operator.
func (s State) Parked() bool { return s == StateFailed || s == StateCompensationFailed }

// Settled reports whether an action in this state is over, so that its retention runs.
func (s State) Settled() bool { return s != unborn && !s.Live() && !s.Parked() }

// Next returns the state to which an event moves an action that is in this state,
// or false if the event cannot happen there. The empty state is that before the first event.
func (s State) Next(event EventType) (State, bool) {
	next, allowed := moves()[move{s, event}]
	return next, allowed
}

// unborn is the state of an action before its first event.
const unborn State = ""

func transitionTable() fsm.Events {
	row := func(event EventType, to State, from ...State) fsm.EventDesc {
		sources := make([]string, len(from))
		for i, state := range from {
			sources[i] = string(state)
		}
		return fsm.EventDesc{Name: string(event), Src: sources, Dst: string(to)}
	}
	return fsm.Events{
		row(TaskScheduled, StateWaiting, unborn),
		row(TaskRescheduled, StateWaiting, StateWaiting),
		row(TaskDebounced, StateWaiting, StateWaiting),
		row(TaskUpdated, StateWaiting, StateWaiting),
		row(TaskCancelled, StateCancelled, StateWaiting),
		row(TaskMissed, StateMissed, StateWaiting),
		row(TaskStarted, StateStarted, StateWaiting, StateRetrying),
		row(TaskProgressed, StateStarted, StateStarted),
		row(TaskProgressed, StateCompensating, StateCompensating),
		row(TaskCompleted, StateCompleted, StateStarted),
		row(TaskDeferred, StateRetrying, StateStarted),
		row(TaskFailed, StateFailed, StateStarted),
		row(TaskRetried, StateRetrying, StateFailed),
		row(TaskExpedited, StateRetrying, StateRetrying),
		row(TaskExpedited, StateCompensating, StateCompensating),
		row(TaskPostponed, StateWaiting, StateWaiting),
		row(TaskPostponed, StateRetrying, StateRetrying),
		row(TaskStopRequested, StateStarted, StateStarted),
		row(TaskAborted, StateAborted, StateStarted, StateRetrying, StateFailed, StateCompensationFailed),
		row(CompensationRequested, StateCompensating, StateCompleted, StateRetrying, StateFailed, StateAborted),
		row(CompensationStarted, StateCompensating, StateCompensating),
		row(CompensationDeferred, StateCompensating, StateCompensating),
		row(CompensationCompleted, StateCompensated, StateCompensating),
		row(CompensationFailed, StateCompensationFailed, StateCompensating),
		row(CompensationRetried, StateCompensating, StateCompensationFailed),
	}
}

type move struct {
	from  State
	event EventType
}

// moves holds the machine's answer to every pair of state and event. Building a
// machine costs more than the rest of a decision, so each pair is asked once.
var moves = sync.OnceValue(func() map[move]State {
	table := transitionTable()
	allowed := make(map[move]State)
	for _, from := range append(States(), unborn) {
		for _, row := range table {
			machine := fsm.NewFSM(string(from), table, nil)
			err := machine.Event(context.Background(), row.Name)
			if err == nil || errors.As(err, &fsm.NoTransitionError{}) {
				allowed[move{from, EventType(row.Name)}] = State(machine.Current())
			}
		}
	}
	return allowed
})
