package fair

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	maxRetired     = 4096
	purgesPerRound = 64
)

// purger notes what has been removed from DUE. A hint that stays too long is only granted again by the next dispatcher.
type purger struct {
	running bool
	// head is the sequence through which all of the kind's hints are purged, and through that of single tenants beyond it.
	head    uint64
	through map[hint.Tenant]uint64
	// keepFrom, unless it is 0, is the first message that must stay for another dispatcher.
	keepFrom uint64
}

func (p *purger) keep(seq uint64) { p.keepFrom = min(cmp.Or(p.keepFrom, seq), seq) }

// purgePlan has the sequences through which to purge. A head of 0 means none.
type purgePlan struct {
	head    uint64
	tenants map[hint.Tenant]uint64
}

// planPurge finds the messages whose hints are all done. One purge takes those at the head, whatever their tenants.
// Tenants that are ahead of a slow one need a purge each, which they get a few at a time.
func (r *run) planPurge() purgePlan {
	p := &r.purger
	limit := min(r.scanned, cmp.Or(p.keepFrom, math.MaxUint64)-1)
	granted, head := map[hint.Tenant]uint64{}, limit
	for _, g := range r.grants {
		if g.message != 0 {
			granted[g.Hint.Tenant] = min(cmp.Or(granted[g.Hint.Tenant], g.message), g.message)
		}
	}
	doneThrough := func(t *tenant) uint64 {
		return min(limit, t.oldestNeeded()-1, cmp.Or(granted[t.id], math.MaxUint64)-1)
	}
	for _, t := range r.tenants {
		head = min(head, doneThrough(t))
	}
	plan := purgePlan{tenants: map[hint.Tenant]uint64{}}
	if head > p.head {
		plan.head, p.head = head, head
	}
	maps.DeleteFunc(p.through, func(id hint.Tenant, seq uint64) bool { return seq <= p.head || r.tenants[id] == nil })
	for id, t := range r.tenants {
		if seq := min(doneThrough(t), t.last); seq > max(p.head, p.through[id]) && len(plan.tenants) < purgesPerRound {
			if p.through == nil {
				p.through = map[hint.Tenant]uint64{}
			}
			plan.tenants[id], p.through[id] = seq, seq
		}
	}
	for id, seq := range r.retired {
		if seq = min(seq, limit); seq <= p.head {
			delete(r.retired, id)
		} else if len(plan.tenants) < 2*purgesPerRound {
			plan.tenants[id] = max(plan.tenants[id], seq)
			delete(r.retired, id)
		}
	}
	return plan
}

func (r *run) startPurge(ctx context.Context) {
	if r.purger.running {
		return
	}
	if plan := r.planPurge(); plan.head != 0 || len(plan.tenants) > 0 {
		r.purger.running = true
		r.aside(ctx, func() (func(), error) { return func() { r.purger.running = false }, r.purge(ctx, plan) })
	}
}

func (r *run) purge(ctx context.Context, plan purgePlan) error {
	err := broker.PurgeThrough(ctx, r.Due, r.subject("*"), plan.head)
	for id, seq := range plan.tenants {
		if err == nil {
			err = broker.PurgeThrough(ctx, r.Due, r.subject(id.String()), seq)
		}
	}
	if err != nil {
		return fmt.Errorf("purge DUE: %w", err)
	}
	return nil
}
