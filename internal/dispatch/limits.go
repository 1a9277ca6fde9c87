package dispatch

import "github.com/unless/unless/internal/broker"

// Limits says what slows a kind down in this process.
func (w *Worker) Limits(kind string) broker.KindLimits {
	q := w.queueOf(kind)
	if q == nil {
		return broker.KindLimits{}
	}
	fleet := q.kind.fleet
	limits := broker.KindLimits{
		Interval:       fleet.KindInterval,
		TenantInterval: fleet.TenantInterval,
		Concurrency:    fleet.FleetConcurrency > 0 || fleet.TenantConcurrency > 0,
		Throttled:      q.gate.Throttled(),
	}
	limits.Spare = limits != broker.KindLimits{} && q.gate.Free() > 0
	limits.Source = w.CatchUp.Behind(kind)
	return limits
}
