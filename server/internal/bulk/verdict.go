package bulk

import (
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

// verdict is what a command does to one action or series. It has a cause if it leaves that as it was.
type verdict struct {
	outcome action.Outcome
	cause   wire.LeftCause
}

func done(outcome action.Outcome) verdict { return verdict{outcome: outcome} }

func left(cause wire.LeftCause) verdict {
	outcome := action.NotFound
	switch cause {
	case wire.LeftNeedsForce, wire.LeftParked, wire.LeftDeadline:
		outcome = action.TooLate
	case wire.LeftSuperseded:
		outcome = action.Superseded
	case wire.LeftLater:
		outcome = action.Registered
	case wire.LeftReplaced, wire.LeftEnded, wire.LeftOtherState:
	}
	return verdict{outcome: outcome, cause: cause}
}

// assess foresees what the command would do to an action, which is zero if its key has forgotten it.
// The key's other actions matter only if it has ended.
func (r *Run) assess(a index.Listed, ofKey []action.Action) verdict {
	switch {
	case !slices.Contains(fittingStates(r.request), a.State):
		return r.unfitting(a.Action, ofKey)
	case r.request.Command == wire.BulkRetry && a.Superseded && !r.request.Force:
		return left(wire.LeftSuperseded)
	case r.request.Command == wire.BulkRetry:
		return done(action.Retried)
	}
	stamp := r.request.IssuedAt
	if stamp.IsZero() {
		stamp = r.engine.Now()
	}
	inTime := stamp.Before(a.DueAt)
	switch {
	case a.State == action.StateWaiting && (inTime || r.request.Force):
		return done(action.Cancelled)
	case r.request.Force:
		return done(action.Stopping)
	case a.Undoable && inTime:
		return done(action.Compensating)
	}
	return r.unfitting(a.Action, nil)
}

// unfitting gives the cause for an action that the command does not change.
func (r *Run) unfitting(a action.Action, ofKey []action.Action) verdict {
	isSuccessor := func(other action.Action) bool {
		return other.State.Live() && other.SeriesID == "" && !other.IssuedAt.Before(a.IssuedAt)
	}
	isCancel := r.request.Command == wire.BulkCancel
	switch {
	case (a.State == action.StateCancelled || a.State == "") && slices.ContainsFunc(ofKey, isSuccessor):
		return left(wire.LeftReplaced)
	case a.State == "" || a.State.Settled():
		return left(wire.LeftEnded)
	case !isCancel || a.State == action.StateCompensating:
		return left(wire.LeftOtherState)
	case a.State.Parked():
		return left(wire.LeftParked)
	}
	return left(wire.LeftNeedsForce)
}

// afterOperation tells what an operation has done to an action that was found before it, if it has done anything.
func (r *Run) afterOperation(before action.State, now action.State) (_ verdict, changed bool) {
	switch {
	// A key remembers only its latest settled actions.
	case before == action.StateWaiting && (now == action.StateCancelled || now == ""):
		return done(action.Cancelled), true
	case now == action.StateCompensating || now == action.StateCompensated:
		return done(action.Compensating), true
	case r.request.Force && (now == action.StateAborted || now == ""):
		return done(action.Stopping), true
	}
	return verdict{}, false
}
