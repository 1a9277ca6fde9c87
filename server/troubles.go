package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/wire"
)

// nearlyFull is the share of the room for schedules from which the stats warn. The share of the limit
// that is used would not do: with small payloads, schedules are refused at a quarter of it.
const nearlyFull = 0.8

// effectsOfOutage follow from a broker that is away, and their advice would mislead meanwhile.
var effectsOfOutage = []health.Cause{
	health.Node, health.UnservedShard, health.Queue, health.Timers, health.Leases, health.Cleaner, health.Reader, health.Source,
}

// troubles has one entry for each cause. Taken is the share of the room for schedules that is gone.
func (s *Server) troubles(ctx context.Context, taken float64) []wire.Trouble {
	troubles, present := []wire.Trouble{}, s.namespace().Health.Troubles()
	if grantOf(ctx).Limited() {
		if s.namespace().Health.Err() == nil {
			return troubles
		}
		// The details may name other kinds.
		return append(troubles, wire.Trouble{Cause: "unhealthy", Detail: "The scheduler is not healthy. To learn why, use a token that may read every kind."})
	}
	if slices.ContainsFunc(present, func(t health.Trouble) bool { return t.Cause == health.Broker }) {
		present = slices.DeleteFunc(present, func(t health.Trouble) bool { return slices.Contains(effectsOfOutage, t.Cause) })
	}
	full := false
	for _, t := range present {
		found := strings.ReplaceAll(t.Err.Error(), "\n", "; ")
		summary, advice := explain(t.Cause)
		troubles = append(troubles, wire.Trouble{Cause: string(t.Cause), Detail: fmt.Sprintf("%s (%s). %s", summary, found, advice)})
		full = full || t.Cause == health.StorageFull
	}
	if !full && taken >= nearlyFull {
		troubles = append(troubles, wire.Trouble{Cause: "storage_nearly_full", Detail: fmt.Sprintf(
			"The storage is nearly full: %.0f%% of the room for schedules is used, or kept for the actions that wait. "+
				"Raise the broker's limit or shorten the retention, before new schedules are refused.", 100*min(taken, 1))})
	}
	return troubles
}

// explain frames the error of a cause. Where that error says what to do, the advice only adds to it.
func explain(cause health.Cause) (summary, advice string) {
	switch cause {
	case health.LostRecords:
		return "A shard is held because its log has lost records", "Shards that are not held keep working."
	case health.Restored:
		return "The namespace is held after a restore", "Commands work meanwhile."
	case health.Closed:
		return "The namespace is closed", "Do not open it while its new place is running, or actions will run twice."
	case health.Writes:
		return "The broker does not store writes", "Check its disk, and then restart it."
	case health.UnservedShard:
		return "No process keeps the timers of a shard", "Start a process that runs the scheduler."
	case health.DamagedRecord:
		return "A record or a timer is damaged", "Find out what else writes to the streams."
	case health.MissingKey:
		return "This server lacks an encryption key", "Give it the key. If the key is lost, cancel the actions that need it."
	case health.DroppedOccurrences:
		return "A series has dropped overdue occurrences", "Do their work by hand if it matters, and find out what held the series up."
	case health.Source:
		return "A source of cancels cannot be read", "The actions that wait for it go on when it is back, and others keep working."
	case health.DroppedEvents:
		return "Events were dropped before they were read", "Publish them again if you can, and find out what held the reading up."
	case health.Configuration:
		return "This server has refused new settings, and keeps the old ones", "Mend the file, and send SIGHUP."
	case health.SetAside:
		return "A rule could not use an event, so a schedule or a cancel may be missing",
			"The list of sources has the cause. Mend the rule or the event, and publish it again."
	case health.Outbox:
		return "The outbox needs an operator",
			`"unless outbox list" has the cause of each parked row. Give its command again, and then discard it.`
	case health.Subscription:
		return "Events are not reaching the target of a subscription", "Actions run as usual."
	case health.Copies:
		return "The cluster keeps too few copies", "Until then, keep every node running."
	case health.Node:
		return "A node's copies are not current", "The others carry on. Bring it back before you stop another node."
	case health.Cleaner:
		return "Old history is not being removed", "The storage grows until that is mended."
	case health.Broker:
		return "The broker is not available", "Check that it runs and can be reached. Work resumes when it is back."
	case health.StorageFull:
		return "New schedules are refused", "Cancels still work."
	default:
		return "Background work keeps failing", "It is tried again. If this lasts, look at the logs of the server and the broker."
	}
}
