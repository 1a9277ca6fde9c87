package bulk

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

func checkRequest(r wire.BulkRequest, now time.Time) error {
	isRetry := r.Command == wire.BulkRetry
	switch {
	case r.Command != wire.BulkCancel && !isRetry:
		return input.Refuse("command", `must be "cancel" or "retry", not %.32q`, r.Command)
	case r.Filter == nil && r.Actions == nil:
		return input.Refuse("filter", "or actions is needed, to choose the actions")
	case r.Filter != nil && r.Actions != nil:
		return input.Refuse("filter", "and actions are both given; give only one")
	case r.Filter == nil && r.AsOf != "":
		return input.Refuse("as_of", "goes only with a filter")
	case !isRetry && r.Now:
		return input.Refuse("now", "is only for a retry")
	case isRetry && r.Reason != "":
		return input.Refuse("reason", "is only for a cancel")
	case isRetry && !r.IssuedAt.IsZero():
		return input.Refuse("issued_at", "is only for a cancel")
	case needsAll(r) && !r.All && !r.DryRun:
		return input.Refuse("all", "must be true to cancel with no kind, tag, tenant or key prefix, as that reaches every kind")
	}
	for i, ref := range r.Actions {
		err := cmp.Or(input.ValidateName("kind", ref.Kind), input.ValidateKey(ref.Key), input.ValidateOptionalID(ref.ID))
		if err == nil && ref.ID == "" {
			err = input.Refuse("id", "is missing")
		}
		if err != nil {
			return input.Refuse("actions", "has a wrong entry %d: %v", i+1, err)
		}
	}
	if r.IssuedAt.IsZero() {
		return nil
	}
	return cmp.Or(input.ValidateStamp(r.IssuedAt, now), input.ValidateStampAge(r.IssuedAt, now))
}

// needsAll reports whether one slip could cancel the whole namespace. A group of errors is of one kind.
func needsAll(r wire.BulkRequest) bool {
	f := r.Filter.Parsed()
	return r.Command == wire.BulkCancel && r.Filter != nil && cmp.Or(f.Kind, f.Tag, f.Tenant, f.KeyPrefix, f.Error) == ""
}

// scope is what a filter comes to for a command.
type scope struct {
	// filter has only states that the command fits. If there is none, nothing matches.
	filter index.Filter
	// endsSeries says that a series matches if its waiting occurrence does.
	endsSeries bool
	// wholeKeys says that the filter holds whatever the state and the fire time.
	// A series then matches even if it has no waiting occurrence.
	wholeKeys bool
	durable   bool
}

func scopeOf(r wire.BulkRequest, filter index.Filter) scope {
	fitting := fittingStates(r)
	switch {
	case len(filter.States) > 0:
		filter.States = slices.DeleteFunc(slices.Clone(fitting), func(state action.State) bool {
			return !slices.Contains(filter.States, state)
		})
	case filter.Error != "" && r.Command == wire.BulkCancel:
		// These are the ones that a group of errors counts.
		filter.States = append(parkedStates(), action.StateRetrying)
	default:
		// An undo that waits is hurried only if it is asked for.
		filter.States = slices.DeleteFunc(slices.Clone(fitting), func(state action.State) bool {
			return state == action.StateCompensating
		})
	}
	filter.ByKey, filter.Limit = true, wire.MaxPageSize
	s := scope{filter: filter}

	// A range of fire times is about some occurrences, and the series has others.
	aboutSeries := r.Command == wire.BulkCancel && filter.Error == "" && filter.DueFrom == nil && filter.DueTo == nil
	s.endsSeries = aboutSeries && slices.Contains(filter.States, action.StateWaiting)
	s.wholeKeys = aboutSeries && len(filter.States) == len(fitting)

	// An operation is for one kind or for all, so a limited token must name its kind to get one.
	hasOneLabel := (filter.Labels.Tag == "") != (filter.Labels.Tenant == "")
	s.durable = s.wholeKeys && hasOneLabel && filter.KeyPrefix == "" && (filter.Kind != "" || filter.Within == nil)
	return s
}

// fittingStates are those in which the command can change an action, at least with force.
func fittingStates(r wire.BulkRequest) []action.State {
	switch {
	case r.Command == wire.BulkCancel:
		return append(parkedStates(), action.StateWaiting, action.StateStarted, action.StateRetrying)
	case r.Now:
		return append(parkedStates(), action.StateRetrying, action.StateCompensating)
	}
	return parkedStates()
}

func parkedStates() []action.State {
	return []action.State{action.StateFailed, action.StateCompensationFailed}
}
