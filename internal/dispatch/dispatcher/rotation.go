package dispatcher

import (
	"cmp"
	"math"
	"slices"

	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/internal/timers/wheel"
)

const (
	// maxUnserved bounds the tenants that wait in memory for their first turn. Those behind them wait in DUE, in the same order.
	maxUnserved = 512
	// maxTenants bounds a queue's tenants that have a backlog or a wait.
	maxTenants      = 1 << 20
	maxTenantBuffer = 1024
	// toleranceShare divides a tenant's interval to give how late a start may be and still count as on time, so that the rate does not sag.
	toleranceShare = 5
)

// position is a point in a tenant's hints: so many into the first message at or after seq.
type position struct {
	seq    uint64
	offset int
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.seq, other.seq), cmp.Compare(p.offset, other.offset))
}

// item is a hint with its position in DUE.
type item struct {
	hint.Hint
	at position
}

// usage is what a tenant's limits count. The rotations of a queue share it.
type usage struct {
	// nextTurn is when its rate lets it start. NotBefore is that, or the end of a longer wait that a handler has
	// asked for. Both are in Unix nanoseconds.
	nextTurn, notBefore int64
	// Of the tenant's grants, active are not set aside, and starting have yet to start.
	active, starting int32
}

// tenant is one that has hints in DUE, grants out, or a time to wait for.
type tenant struct {
	id     hint.Tenant
	buffer []item
	// next is where the buffer ends, and last is the tenant's newest message that has been added.
	next position
	last uint64
	*usage
	// out counts its grants from this rotation.
	out                       int32
	inLine, loading, unserved bool
}

func (t *tenant) hasUnread() bool { return t.last > 0 && t.next.seq <= t.last }

// rotation is the order in which a queue's tenants get their turns within one priority. It does no I/O.
type rotation struct {
	limits Limits
	// peers are the rotations of the queue's other priorities.
	peers []*rotation
	// room is about how many hints may be in memory, over all tenants. Each has room for at least one.
	room    int
	tenants map[hint.Tenant]*tenant
	// line has the tenants that may have a turn, next first. Served has just had one, and joins the line only
	// when the next turn is given, so that a tenant that comes meanwhile is ahead of it.
	line   []*tenant
	served *tenant
	// waiting has the tenants whose notBefore is ahead, and toLoad those whose buffers are low.
	waiting *wheel.Wheel[hint.Tenant, *tenant]
	toLoad  []*tenant
	// loading counts the tenants that are in toLoad or being read.
	loading, unserved int
	// retired has the last message of tenants that have left, until it is purged.
	retired map[hint.Tenant]uint64
}

func newRotation(room int) *rotation {
	return &rotation{
		room:    room,
		tenants: map[hint.Tenant]*tenant{},
		waiting: wheel.New[hint.Tenant, *tenant](),
		retired: map[hint.Tenant]uint64{},
	}
}

func (r *rotation) join(peer *rotation) {
	r.peers = append(r.peers, peer)
	peer.peers = append(peer.peers, r)
}

func (r *rotation) setLimits(limits Limits, now int64) {
	if limits == r.limits {
		return
	}
	r.limits = limits
	for _, t := range r.tenants {
		r.review(t, now)
	}
}

func (r *rotation) mostUnserved() int { return min(r.room, maxUnserved) }

func (r *rotation) full() bool { return r.unserved >= r.mostUnserved() || len(r.tenants) >= maxTenants }

func (r *rotation) halfEmpty() bool { return !r.full() && r.unserved <= r.mostUnserved()/2 }

func (r *rotation) bufferSize() int {
	return min(max(r.room/max(len(r.tenants), 1), 1), maxTenantBuffer)
}

func (r *rotation) tenant(id hint.Tenant) *tenant {
	t := r.tenants[id]
	if t == nil {
		t = &tenant{id: id, usage: r.usageOf(id)}
		r.tenants[id] = t
	}
	return t
}

// usageOf finds the usage of a tenant that is new to this rotation.
func (r *rotation) usageOf(id hint.Tenant) *usage {
	for _, peer := range r.peers {
		if t := peer.tenants[id]; t != nil {
			return t.usage
		}
	}
	return &usage{}
}

// add notes a tenant's next message. If the tenant has room for its hints, decode is called, which saves reading it again.
func (r *rotation) add(id hint.Tenant, seq uint64, now int64, decode func() []hint.Hint) {
	if r.tenants[id] == nil {
		r.tenant(id).unserved = true
		r.unserved++
	}
	t := r.tenants[id]
	upToDate := !t.hasUnread()
	t.last = seq
	if upToDate {
		t.next = position{seq: seq}
		r.refill(t, seq, decode)
	}
	r.review(t, now)
}

// refill takes hints into a tenant's buffer from the first message at or after its position.
// It reports whether it has taken them all, so that the message after that may follow.
func (r *rotation) refill(t *tenant, seq uint64, decode func() []hint.Hint) bool {
	if seq > t.last {
		t.next = position{seq: t.last + 1} // The rest was purged by someone else, and this one is yet to be added.
		return false
	}
	if seq != t.next.seq {
		t.next = position{seq: seq}
	}
	size := r.bufferSize()
	if len(t.buffer) >= size {
		return false
	}
	for hints := decode(); t.next.offset < len(hints); t.next.offset++ {
		if len(t.buffer) >= size {
			return false
		}
		t.buffer = append(t.buffer, item{hints[t.next.offset], t.next})
	}
	t.next = position{seq: seq + 1}
	return true
}

// review puts a tenant where it belongs after any change: in the line, waiting, or out of memory.
func (r *rotation) review(t *tenant, now int64) {
	if t.hasUnread() && !t.loading && len(t.buffer) <= r.bufferSize()/2 {
		t.loading = true
		r.loading++
		r.toLoad = append(r.toLoad, t)
	}
	switch {
	case t.notBefore > now:
		r.markServed(t)
		r.waiting.Set(t.id, t.notBefore, t)
	case t.inLine || t == r.served:
	case r.mayStart(t, now):
		t.inLine = true
		r.line = append(r.line, t)
	case len(t.buffer) == 0 && !t.loading && t.out == 0:
		r.retire(t)
	}
}

// reviewUsage is [rotation.review] in every priority, after a change of the tenant's usage.
func (r *rotation) reviewUsage(t *tenant, now int64) {
	r.review(t, now)
	for _, peer := range r.peers {
		if same := peer.tenants[t.id]; same != nil {
			peer.review(same, now)
		}
	}
}

// loaded ends the read of a tenant from toLoad.
func (r *rotation) loaded(t *tenant, now int64) {
	t.loading = false
	r.loading--
	r.review(t, now)
}

func (r *rotation) retire(t *tenant) {
	r.markServed(t)
	r.waiting.Remove(t.id)
	delete(r.tenants, t.id)
	// One that is left out here is purged with the head of the queue.
	if t.last > 0 && len(r.retired) < maxRetired {
		r.retired[t.id] = t.last
	}
}

func (r *rotation) markServed(t *tenant) {
	if t.unserved {
		t.unserved = false
		r.unserved--
	}
}

// mayStart allows a tenant with a rate one grant that has not started, because its next turn counts from that start.
func (r *rotation) mayStart(t *tenant, now int64) bool {
	hasPlace := r.limits.TenantConcurrency == 0 || int(t.active) < r.limits.TenantConcurrency
	hasTurn := t.notBefore <= now && (r.limits.TenantInterval == 0 || t.starting == 0)
	return len(t.buffer) > 0 && hasPlace && hasTurn
}

// wake ends the waits that are over.
func (r *rotation) wake(now int64) {
	for _, t := range r.waiting.PopDue(now) {
		r.review(t, now)
	}
}

// hasTurn reports whether any tenant can use a turn. Those that no longer can leave the head of the line.
func (r *rotation) hasTurn(now int64) bool {
	if t := r.served; t != nil && !r.mayStart(t, now) {
		r.served = nil
		r.review(t, now)
	}
	for len(r.line) > 0 && !r.mayStart(r.line[0], now) {
		r.review(r.leaveLine(), now)
	}
	return len(r.line) > 0 || r.served != nil
}

func (r *rotation) leaveLine() *tenant {
	t := r.line[0]
	r.line[0] = nil
	r.line = r.line[1:]
	t.inLine = false
	return t
}

// next gives the next turn, if any tenant can use it. Its grant must then pass
// through [rotation.started], [rotation.release] and [rotation.end], in that order.
func (r *rotation) next(now int64) (item, bool) {
	if !r.hasTurn(now) {
		return item{}, false
	}
	if t := r.served; t != nil {
		r.served = nil
		r.review(t, now)
	}
	t := r.leaveLine()
	first := t.buffer[0]
	t.buffer = t.buffer[1:]
	t.out++
	t.active++
	t.starting++
	r.markServed(t)
	r.served = t
	r.review(t, now)
	return first, true
}

// adopt counts a handler that an earlier dispatcher has let start.
func (r *rotation) adopt(id hint.Tenant) {
	t := r.tenant(id)
	t.out++
	t.active++
}

// started notes that a grant has started at a time, or that it will not if that is 0.
func (r *rotation) started(id hint.Tenant, at, now int64) {
	t := r.tenants[id]
	t.starting--
	if interval := int64(r.limits.TenantInterval); interval > 0 && at != 0 {
		if at >= t.notBefore && at-t.notBefore <= interval/toleranceShare {
			at = t.notBefore
		}
		t.nextTurn = max(t.nextTurn, at+interval)
		t.notBefore = max(t.notBefore, t.nextTurn)
	}
	r.reviewUsage(t, now)
}

// release frees a grant's place.
func (r *rotation) release(id hint.Tenant, now int64) {
	t := r.tenants[id]
	t.active--
	r.reviewUsage(t, now)
}

// end forgets a grant. With again, its hint goes back to where it was among its tenant's.
func (r *rotation) end(it item, again bool, now int64) {
	t := r.tenants[it.Tenant]
	t.out--
	if again {
		i, _ := slices.BinarySearchFunc(t.buffer, it.at, func(other item, at position) int { return other.at.compare(at) })
		t.buffer = slices.Insert(t.buffer, i, it)
	}
	r.review(t, now)
}

func (r *rotation) makeWait(id hint.Tenant, until, now int64) {
	if until > now {
		t := r.tenant(id)
		t.notBefore = max(t.notBefore, until)
		r.reviewUsage(t, now)
	}
}

// awaitTurn is [rotation.makeWait] for the tenant's rate, which [rotation.endWait] leaves in force.
func (r *rotation) awaitTurn(id hint.Tenant, turn, now int64) {
	if turn > now {
		t := r.tenant(id)
		t.nextTurn = max(t.nextTurn, turn)
		r.makeWait(id, turn, now)
	}
}

func (r *rotation) endWait(id hint.Tenant, now int64) {
	if t := r.tenants[id]; t != nil {
		t.notBefore = t.nextTurn
		r.waiting.Remove(id)
		r.review(t, now)
	}
}

// oldestNeeded returns the first message of which the tenant has a hint that is not yet granted.
func (t *tenant) oldestNeeded() uint64 {
	switch {
	case len(t.buffer) > 0:
		return t.buffer[0].at.seq
	case t.hasUnread():
		return t.next.seq
	}
	return math.MaxUint64
}
