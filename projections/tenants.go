package projections

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
	"unique"
)

// largestTenants bounds [KindStats.Tenants].
const largestTenants = 10

// TenantStats is one tenant's part of a kind's backlog.
type TenantStats struct {
	// Tenant is the tenant's name.
	Tenant string
	// Backlog counts its overdue actions, and BacklogAge is the longest that any of them has been due.
	Backlog    int
	BacklogAge time.Duration
}

// tenantBacklogs lies beside a tally's entries, so that an action with no tenant takes no memory here.
type tenantBacklogs struct {
	members map[*entry]tenantMember
	// overdue has only the tenants that have a backlog.
	overdue map[unique.Handle[string]]*queue
}

type tenantMember struct {
	tenant unique.Handle[string]
	// queued stands for an overdue entry in its tenant's queue, as an entry can be in only one.
	queued *entry
}

func newTenantBacklogs() tenantBacklogs {
	return tenantBacklogs{members: make(map[*entry]tenantMember), overdue: make(map[unique.Handle[string]]*queue)}
}

func (b tenantBacklogs) add(e *entry, tenant string) {
	if tenant != "" && e.stage == stageAhead {
		b.members[e] = tenantMember{tenant: unique.Make(tenant)}
	}
}

// of returns the tenant of a pending entry, or "" if it has none.
func (b tenantBacklogs) of(e *entry) string {
	if member, ok := b.members[e]; ok {
		return member.tenant.Value()
	}
	return ""
}

func (b tenantBacklogs) fallDue(e *entry) {
	member, ok := b.members[e]
	if !ok {
		return
	}
	if b.overdue[member.tenant] == nil {
		b.overdue[member.tenant] = new(queue)
	}
	member.queued = &entry{at: e.at}
	b.members[e] = member
	heap.Push(b.overdue[member.tenant], member.queued)
}

func (b tenantBacklogs) remove(e *entry) {
	member := b.members[e]
	delete(b.members, e)
	if member.queued == nil {
		return
	}
	overdue := b.overdue[member.tenant]
	if heap.Remove(overdue, int(member.queued.index)); overdue.Len() == 0 {
		delete(b.overdue, member.tenant)
	}
}

func (b tenantBacklogs) largest(now time.Time) (largest []TenantStats) {
	for tenant, overdue := range b.overdue {
		stats := TenantStats{Tenant: tenant.Value(), Backlog: overdue.Len(), BacklogAge: overdue.age(now)}
		rank, _ := slices.BinarySearchFunc(largest, stats, func(a, b TenantStats) int {
			return cmp.Or(cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(a.Tenant, b.Tenant))
		})
		largest = slices.Insert(largest, rank, stats)
		largest = largest[:min(len(largest), largestTenants)]
	}
	return largest
}
