package why

import (
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/projections"
)

// Attention words what is wrong with a kind, the gravest first.
func Attention(f projections.KindStats, limits broker.KindLimits) []wire.Concern {
	var concerns []wire.Concern
	for _, status := range f.Concerns {
		concern := wire.Concern{Cause: string(status), Text: describe(status, f, limits)}
		if status == projections.StatusFlooded {
			concern.Tenant = f.Tenants[0].Tenant
		}
		concerns = append(concerns, concern)
	}
	if parked := count(f, action.State.Parked); parked > 0 {
		concerns = append(concerns, wire.Concern{Cause: wire.ConcernParked, Text: actions(parked) + " failed for good."})
	}
	return concerns
}

func describe(status projections.Status, f projections.KindStats, limits broker.KindLimits) string {
	oldest := fmt.Sprintf("The oldest action is %s overdue. ", roughly(f.BacklogAge))
	switch status {
	case projections.StatusUnhandled:
		return fmt.Sprintf("No process handles it, so %s cannot run.", actions(count(f, action.State.Live)))
	case projections.StatusPaused:
		if f.Backlog == 0 {
			return "Nothing starts until you resume it."
		}
		return fmt.Sprintf("Nothing starts until you resume it. It has %s overdue.", actions(f.Backlog))
	case projections.StatusFailing:
		return "Most of its latest attempts failed."
	case projections.StatusFallingBehind:
		return pace(f) + oldest + remedy(f, limits)
	case projections.StatusStuck:
		return fmt.Sprintf("It has %s whose attempts keep failing, for up to %s.", actions(f.Stuck), roughly(f.StuckAge))
	case projections.StatusFlooded:
		most := f.Tenants[0]
		return fmt.Sprintf("One tenant has %d of its %d overdue actions, which have waited for up to %s.",
			most.Backlog, f.Backlog, roughly(most.BacklogAge))
	case projections.StatusLate:
		return oldest + remedy(f, limits)
	case projections.StatusHeld:
		return fmt.Sprintf("It has %s overdue that cannot start, because %s.", actions(f.Held), hold(f, limits))
	default:
		return fmt.Sprintf("Its handler keeps putting off %s, for up to %s.", actions(f.Snoozed), roughly(f.SnoozeAge))
	}
}

func pace(f projections.KindStats) string {
	if f.DrainRate == 0 {
		return "Nothing has started lately. "
	}
	return fmt.Sprintf("Actions fall due at %.2f/s, and start at %.2f/s. ", f.ArrivalRate, f.DrainRate)
}

// remedy advises more workers only if they would help.
func remedy(f projections.KindStats, limits broker.KindLimits) string {
	switch {
	case f.Blocked == f.Backlog:
		return "It waits for an earlier action of its key."
	case f.AtRate && limits.Interval > 0 && (limits.Throttled || limits.Interval >= limits.TenantInterval):
		return fmt.Sprintf("The kind works at its rate of %s, so only a higher rate would help.", rate(limits.Interval))
	case f.AtRate && limits.TenantInterval > 0:
		return fmt.Sprintf("The kind works at its rate of %s for each tenant, so only a higher rate would help.",
			rate(limits.TenantInterval))
	case limits.Spare && limits.Concurrency:
		return "Workers are free, so only a higher limit on concurrency would help."
	}
	return "Add workers, or raise their concurrency."
}

func hold(f projections.KindStats, limits broker.KindLimits) string {
	switch {
	case !f.HeldUntil.IsZero():
		return "a service has asked for a wait (Retry-After) until " + instant(f.HeldUntil)
	case limits.Source != "":
		return limits.Source + " must be read first"
	}
	return "a shard is held or the storage is full"
}

func count(f projections.KindStats, in func(action.State) bool) (total int) {
	for state, n := range f.Counts {
		if in(state) {
			total += n
		}
	}
	return total
}

func actions(n int) string {
	if n == 1 {
		return "1 action"
	}
	return fmt.Sprintf("%d actions", n)
}

func roughly(d time.Duration) string {
	if d < time.Minute {
		return wire.Duration(d.Truncate(time.Second)).String()
	}
	return wire.Duration(d.Truncate(time.Minute)).String()
}
