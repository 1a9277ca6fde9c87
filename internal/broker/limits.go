package broker

import (
	"cmp"
	"time"
)

// KindLimits is what slows a kind down in the processes that handle it.
type KindLimits struct {
	// Interval is the least time between the kind's starts, by its own rate or a shared one.
	// TenantInterval is that between one tenant's. Each is 0 for no limit.
	Interval       time.Duration `json:"interval,omitempty"`
	TenantInterval time.Duration `json:"tenant_interval,omitempty"`
	// Concurrency says that there is a limit on the handlers of all processes, or on those of one tenant.
	Concurrency bool `json:"concurrency,omitempty"`
	// Throttled says that an action waits for its turn under Interval now.
	Throttled bool `json:"throttled,omitempty"`
	// Spare says that a slot is free, so that more workers would not help. It is set only with a limit.
	Spare bool `json:"spare,omitempty"`
	// Source names a source that is behind, and for which an action waits now.
	Source string `json:"source,omitempty"`
}

// Limits returns what any process has lately said of a kind. It asks nothing of the broker.
func (r *Roster) Limits(kind string) KindLimits {
	all := r.Local.Limits(kind)
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, a := range r.answers {
		other := a.Limits[kind]
		all = KindLimits{
			Interval:       max(all.Interval, other.Interval),
			TenantInterval: max(all.TenantInterval, other.TenantInterval),
			Concurrency:    all.Concurrency || other.Concurrency,
			Throttled:      all.Throttled || other.Throttled,
			Spare:          all.Spare || other.Spare,
			Source:         cmp.Or(all.Source, other.Source),
		}
	}
	return all
}

// localLimits leaves out the kinds that have none, which keeps an answer small.
func (r *Roster) localLimits(kinds map[string]bool) map[string]KindLimits {
	limits := map[string]KindLimits{}
	for kind := range kinds {
		if found := r.Local.Limits(kind); found != (KindLimits{}) {
			limits[kind] = found
		}
	}
	return limits
}
