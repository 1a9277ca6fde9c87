package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"math"
	"time"

	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// A hint that stays in DUE too long is only granted again by the next dispatcher, so purges may be late and few.

const (
	maxRetired     = 4096
	purgesPerRound = 64
	// restPerPurging is how many times as long as a round of purges took, the next one waits. The stream's writes wait for a purge.
	restPerPurging = 4
)

// purger paces the rounds of purges.
type purger struct {
	running bool
	nextAt  time.Time
}

// purged notes what has been removed from one level.
type purged struct {
	// wanted says that there may be more to remove.
	wanted bool
	// head is the sequence through which all its hints are purged, and through that of single tenants beyond it.
	head    uint64
	through map[hint.Tenant]uint64
	// keepFrom, unless it is 0, is the first message that must stay for another dispatcher.
	keepFrom uint64
}

func (p *purged) keep(seq uint64) { p.keepFrom = min(cmp.Or(p.keepFrom, seq), seq) }

// removal is one purge of a level.
type removal struct {
	due.Level
	// tenant counts only if ofTenant is set.
	tenant   hint.Tenant
	ofTenant bool
	through  uint64
}

// planPurge finds up to most purges of messages whose hints are all done. One takes those at the head, whatever their
// tenants. Only while a slow tenant keeps the head from moving do the tenants that are ahead of it get a purge each.
func (l *level) planPurge(most int) []removal {
	p := &l.purged
	of := due.Level{Queue: l.queue.name, Priority: l.priority}
	limit := min(l.reader.next, cmp.Or(p.keepFrom, math.MaxUint64)) - 1
	granted := map[hint.Tenant]uint64{}
	for _, g := range l.queue.grants {
		if seq := g.at.seq; seq != 0 && g.Priority == l.priority {
			granted[g.Tenant] = min(cmp.Or(granted[g.Tenant], seq), seq)
		}
	}
	doneThrough := func(t *tenant) uint64 {
		return min(limit, t.oldestNeeded()-1, cmp.Or(granted[t.id], math.MaxUint64)-1)
	}
	head := limit
	for _, t := range l.tenants {
		head = min(head, doneThrough(t))
	}
	moved := head > p.head
	p.head = max(p.head, head)
	maps.DeleteFunc(p.through, func(id hint.Tenant, seq uint64) bool { return seq <= p.head || l.tenants[id] == nil })
	maps.DeleteFunc(l.retired, func(_ hint.Tenant, seq uint64) bool { return seq <= p.head })
	if moved {
		p.wanted = head < limit
		return []removal{{Level: of, through: head}}
	}

	var plan []removal
	for id, seq := range l.retired {
		if len(plan) < most/2 {
			plan = append(plan, removal{Level: of, tenant: id, ofTenant: true, through: min(seq, limit)})
			delete(l.retired, id)
		}
	}
	for id, t := range l.tenants {
		seq := min(doneThrough(t), t.last)
		if seq > max(p.head, p.through[id]) && len(plan) < most {
			if p.through == nil {
				p.through = map[hint.Tenant]uint64{}
			}
			p.through[id] = seq
			plan = append(plan, removal{Level: of, tenant: id, ofTenant: true, through: seq})
		}
	}
	p.wanted = len(plan) > 0 || len(l.retired) > 0
	return plan
}

// planPurges begins with another queue each time, by the order of a map.
func (r *run) planPurges() (plan []removal) {
	for _, q := range r.queues {
		for _, l := range q.levels {
			if l.purged.wanted && len(plan) < purgesPerRound {
				plan = append(plan, l.planPurge(purgesPerRound-len(plan))...)
			}
		}
	}
	return plan
}

func (r *run) startPurge(ctx context.Context) {
	if r.purger.running || time.Now().Before(r.purger.nextAt) {
		return
	}
	plan := r.planPurges()
	if len(plan) == 0 {
		return
	}
	r.purger.running = true
	began := time.Now()
	r.request(ctx, func() (func(), error) {
		err := r.purge(ctx, plan)
		rest := min(restPerPurging*time.Since(began), steadyAfter)
		return func() { r.purger = purger{nextAt: time.Now().Add(rest)} }, err
	})
}

func (r *run) purge(ctx context.Context, plan []removal) error {
	for _, one := range plan {
		if err := r.Purge(ctx, r.filterOf(one), one.through); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) filterOf(one removal) due.Filter {
	if one.ofTenant {
		return r.OfTenant(one.Queue, one.Priority, one.tenant)
	}
	return r.OfQueue(one.Queue, one.Priority)
}
