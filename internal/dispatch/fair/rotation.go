package fair

import (
	"math"
	"slices"

	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/internal/timers/wheel"
)

const (
	// maxUnserved bounds the tenants that wait in memory for their first turn. Those behind them wait in DUE, in the same order.
	maxUnserved = 512
	// maxTenants bounds the tenants that have a backlog or a hold.
	maxTenants = 1 << 20
	// bufferedHints is about how many hints are in memory, over all tenants. Each has room for at least one.
	bufferedHints   = 2048
	maxTenantBuffer = 128
	// toleranceShare divides a tenant's interval to give how late a start may be and still count as on time, so that the rate does not sag.
	toleranceShare = 5
)

// item is a hint with the sequence of its message in DUE.
type item struct {
	hint.Hint
	message uint64
}

// position is a place in a tenant's queue: so many hints into the first message at or after seq.
type position struct {
	seq    uint64
	offset int
}

// tenant is one that has hints in DUE, grants out, or a time to wait for.
type tenant struct {
	id     hint.Tenant
	buffer []item
	// next is where the buffer ends, and last is the tenant's newest message that has been scanned.
	next position
	last uint64
	// notBefore is in Unix nanoseconds.
	notBefore int64
	// granted counts its grants, and starting those that have not started.
	granted, starting         int32
	inLine, loading, unserved bool
}

func (t *tenant) hasUnread() bool { return t.last > 0 && t.next.seq <= t.last }

// rotation is the order in which tenants get their turns. It does no I/O.
type rotation struct {
	limits  Limits
	tenants map[hint.Tenant]*tenant
	// line has the tenants that may have a turn, next first. Served has just had one, and joins the line only
	// when the next turn is given, so that a tenant that comes meanwhile is ahead of it.
	line   []*tenant
	served *tenant
	// waiting has the tenants whose notBefore is ahead, and toLoad those whose buffers are low.
	waiting  *wheel.Wheel[hint.Tenant, *tenant]
	toLoad   []*tenant
	unserved int
	// retired has the last message of tenants that have left, until it is purged.
	retired map[hint.Tenant]uint64
}

func newRotation(limits Limits) *rotation {
	return &rotation{limits: limits, tenants: map[hint.Tenant]*tenant{}, waiting: wheel.New[hint.Tenant, *tenant](), retired: map[hint.Tenant]uint64{}}
}

func (r *rotation) full() bool { return r.unserved >= maxUnserved || len(r.tenants) >= maxTenants }

func (r *rotation) bufferSize() int {
	return min(max(bufferedHints/max(len(r.tenants), 1), 1), maxTenantBuffer)
}

func (r *rotation) tenant(id hint.Tenant) *tenant {
	t := r.tenants[id]
	if t == nil {
		t = &tenant{id: id}
		r.tenants[id] = t
	}
	return t
}

// add notes a tenant's next message. If the tenant has room for its hints, decode is called, which saves reading it again.
func (r *rotation) add(id hint.Tenant, seq uint64, now int64, decode func() []hint.Hint) {
	isNew := r.tenants[id] == nil
	t := r.tenant(id)
	if t.unserved = t.unserved || isNew; isNew {
		r.unserved++
	}
	if !t.hasUnread() {
		if t.next = (position{seq: seq}); len(t.buffer) < r.bufferSize() {
			t.buffer, t.next = take(t.buffer, decode(), t.next, r.bufferSize())
		}
	}
	t.last = seq
	r.review(t, now)
}

// take appends a message's hints from a position on, until the buffer has the given size, and returns the position after them.
func take(buffer []item, hints []hint.Hint, at position, size int) ([]item, position) {
	for ; at.offset < len(hints); at.offset++ {
		if len(buffer) >= size {
			return buffer, at
		}
		buffer = append(buffer, item{hints[at.offset], at.seq})
	}
	return buffer, position{seq: at.seq + 1}
}

// review puts a tenant where it belongs after any change: in the line, waiting, or out of memory.
func (r *rotation) review(t *tenant, now int64) {
	if t.hasUnread() && !t.loading && len(t.buffer) <= r.bufferSize()/2 {
		t.loading, r.toLoad = true, append(r.toLoad, t)
	}
	switch {
	case t.notBefore > now:
		r.markServed(t)
		r.waiting.Set(t.id, t.notBefore, t)
	case t.inLine || t == r.served:
	case r.mayStart(t, now):
		t.inLine, r.line = true, append(r.line, t)
	case len(t.buffer) == 0 && !t.loading && t.granted == 0:
		r.markServed(t)
		r.waiting.Remove(t.id)
		delete(r.tenants, t.id)
		// One that is left out here is purged with the head of the kind's queues.
		if t.last > 0 && len(r.retired) < maxRetired {
			r.retired[t.id] = t.last
		}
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
	return len(t.buffer) > 0 && t.notBefore <= now &&
		(r.limits.TenantConcurrency == 0 || int(t.granted) < r.limits.TenantConcurrency) && (r.limits.TenantInterval == 0 || t.starting == 0)
}

// wake ends the waits that are over.
func (r *rotation) wake(now int64) {
	for _, t := range r.waiting.PopDue(now) {
		r.review(t, now)
	}
}

// next gives the next turn, if any tenant can use it.
func (r *rotation) next(now int64) (item, bool) {
	if t := r.served; t != nil {
		r.served = nil
		r.review(t, now)
	}
	for len(r.line) > 0 {
		t := r.line[0]
		r.line[0], r.line, t.inLine = nil, r.line[1:], false
		if !r.mayStart(t, now) {
			r.review(t, now)
			continue
		}
		first := t.buffer[0]
		t.buffer = slices.Delete(t.buffer, 0, 1)
		t.granted++
		t.starting++
		r.markServed(t)
		r.served = t
		r.review(t, now)
		return first, true
	}
	return item{}, false
}

// started notes that a grant has started at a time, or that it will not if that is 0.
func (r *rotation) started(t *tenant, at, now int64) {
	t.starting--
	if interval := int64(r.limits.TenantInterval); interval > 0 && at != 0 {
		if at >= t.notBefore && at-t.notBefore <= interval/toleranceShare {
			at = t.notBefore
		}
		t.notBefore = max(t.notBefore, at+interval)
	}
	r.review(t, now)
}

func (r *rotation) hold(id hint.Tenant, until, now int64) {
	if until > now {
		t := r.tenant(id)
		t.notBefore = max(t.notBefore, until)
		r.review(t, now)
	}
}

// oldestNeeded returns the first message of which the tenant has a hint that is not yet granted.
func (t *tenant) oldestNeeded() uint64 {
	oldest := uint64(math.MaxUint64)
	if t.hasUnread() {
		oldest = t.next.seq
	}
	for _, it := range t.buffer {
		oldest = min(oldest, it.message)
	}
	return oldest
}
