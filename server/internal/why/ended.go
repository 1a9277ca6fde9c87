package why

import (
	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// ended explains an action that is settled or parked.
func ended(a wire.Action, standing rules.Standing) *wire.Why {
	if standing.End != "" {
		return endedByRules(a, standing)
	}
	switch a.State {
	case action.StateCancelled:
		return say(wire.CauseCancelled, "It was cancelled before it started.")
	case action.StateAborted:
		return say(wire.CauseCancelled, "It was stopped before an attempt succeeded.")
	case action.StateMissed:
		// An earlier release did not keep the cause.
		return say(wire.CauseUnknown, "It was missed, and its key's history has the cause.")
	case action.StateFailed:
		return say(wire.CauseFailed, "Its last attempt failed, and no other follows unless it is retried.")
	case action.StateCompensationFailed:
		return say(wire.CauseFailed, "Its undo failed, and no other attempt follows unless it is retried.")
	default:
		return nil
	}
}

func endedByRules(a wire.Action, standing rules.Standing) *wire.Why {
	lacking := "It was missed, as it had not started"
	if a.State == action.StateAborted {
		lacking = "It was given up, as it had not succeeded"
	}
	deadline := instant(standing.Deadline)
	switch standing.End {
	case rules.EndedByStartWithin, rules.EndedByGiveUpAfter:
		return say(wire.CauseDeadline, "%s by its deadline at %s, which is %s after its fire time (%s).",
			lacking, deadline, wire.Duration(standing.Limit), standing.End)
	case rules.EndedByNextStep:
		return say(wire.CauseDeadline, "%s when the next step fell due at %s.", lacking, deadline)
	case rules.EndedByReplace:
		return say(wire.CauseReplaced, "A later schedule of its key replaced it before it started.")
	case rules.EndedByOther:
		return say(wire.CauseReplaced, "It gave way to another action of its key that has the same fire time.")
	case rules.EndedBySkip:
		return say(wire.CauseSkipped, "It was skipped on request.")
	case rules.EndedByPause:
		return say(wire.CauseSeriesPaused, "It was missed, as its series was paused when it was due.")
	case rules.EndedByCatchUp:
		return say(wire.CauseCatchUp, "It was missed, as a newer occurrence fell due before it had started.")
	case rules.EndedByOverdue:
		return say(wire.CauseCatchUp, "It was dropped, as too many occurrences of its series were overdue.")
	case rules.EndedByFailures:
		return say(wire.CauseFailed, "It failed, and was given up as its series has too many failed occurrences.")
	}
	return say(wire.CauseUnknown, "It has ended, and its key's history has the cause.")
}
