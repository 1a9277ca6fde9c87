package projections

import (
	"container/heap"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
)

// keyHash stands in for a key, which may be 512 bytes long.
type keyHash [2]uint64

// stage says which of a tally's queues an entry is in.
type stage uint8

const (
	// stageOther is running or parked: only a record moves it on.
	stageOther stage = iota
	stageAhead
	stageOverdue
	stageSettled
	stages
)

// entry is all that is kept of an action with no tenant, in 48 bytes.
type entry struct {
	key keyHash
	// at is when the next attempt is due, or when the action settled, in Unix nanoseconds.
	at int64
	// seq and shard name the timeline's last record.
	seq uint64
	// sibling is the timeline's next action.
	sibling *entry
	index   int32
	shard   uint8
	state   uint8
	stage   stage
}

func (e *entry) anyUnsettled() bool {
	for ; e != nil; e = e.sibling {
		if e.stage != stageSettled {
			return true
		}
	}
	return false
}

// tally counts one kind. It goes by each record's state, not by its events, so it needs
// no history, and whatever a timeline forgets or erases leaves the counts with it.
type tally struct {
	seeds     [2]maphash.Seed
	timelines map[keyHash]*entry
	states    []action.State
	counts    []int
	queues    [stages]queue
	starts    startRate
	tenants   tenantBacklogs
}

func newTally() *tally {
	states := action.States()
	return &tally{
		seeds:     [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		timelines: make(map[keyHash]*entry), states: states, counts: make([]int, len(states)), tenants: newTenantBacklogs(),
	}
}

func (t *tally) apply(record eventstore.Record) {
	key := keyHash{maphash.String(t.seeds[0], record.Key), maphash.String(t.seeds[1], record.Key)}
	t.forget(key)
	for _, a := range record.Actions {
		state := slices.Index(t.states, a.State)
		if state < 0 {
			continue // A newer release may know more states.
		}
		e := &entry{key: key, seq: record.Seq, shard: uint8(record.Shard), state: uint8(state), sibling: t.timelines[key]}
		e.stage, e.at = stageOf(a)
		t.timelines[key] = e
		t.counts[state]++
		t.tenants.add(e, a.Tenant)
		heap.Push(&t.queues[e.stage], e)
	}
	for _, event := range record.Events {
		if event.Type == action.TaskStarted || event.Type == action.CompensationStarted {
			t.starts.add(event.At)
		}
	}
}

func stageOf(a action.Action) (_ stage, at int64) {
	switch {
	case a.State.Settled():
		return stageSettled, a.SettledAt.UnixNano()
	case a.State.Live() && !a.NextAt.IsZero():
		return stageAhead, a.NextAt.UnixNano()
	case a.State == action.StateWaiting || a.State == action.StateRetrying:
		return stageAhead, a.DueAt.UnixNano()
	default:
		return stageOther, 0
	}
}

func (t *tally) forget(key keyHash) {
	for t.timelines[key] != nil {
		t.remove(t.timelines[key])
	}
}

func (t *tally) remove(e *entry) {
	heap.Remove(&t.queues[e.stage], int(e.index))
	t.counts[e.state]--
	t.tenants.remove(e)
	switch before := t.timelines[e.key]; {
	case before != e:
		for before.sibling != e {
			before = before.sibling
		}
		before.sibling = e.sibling
	case e.sibling != nil:
		t.timelines[e.key] = e.sibling
	default:
		delete(t.timelines, e.key)
	}
}

// advance does what time alone does: actions fall due, and retention ends.
// The log says nothing of the first, and a tail may not see the second.
func (t *tally) advance(now, horizon time.Time) {
	for ahead := &t.queues[stageAhead]; ahead.first() <= now.UnixNano(); {
		e := heap.Pop(ahead).(*entry)
		e.stage = stageOverdue
		heap.Push(&t.queues[stageOverdue], e)
		t.tenants.fallDue(e)
	}
	for settled := &t.queues[stageSettled]; settled.first() < horizon.UnixNano(); {
		t.remove((*settled)[0])
	}
}

func (t *tally) empty(now time.Time) bool {
	return len(t.timelines) == 0 && t.starts.perSecond(now) == 0
}

func (t *tally) stats(kind string, now time.Time) KindStats {
	overdue := t.queues[stageOverdue]
	f := KindStats{
		Kind: kind, Counts: make(map[action.State]int, len(t.states)), Backlog: len(overdue), DrainRate: t.starts.perSecond(now),
		Tenants: t.tenants.largest(now),
	}
	for i, state := range t.states {
		f.Counts[state] = t.counts[i]
	}
	if f.Backlog > 0 {
		f.BacklogAge = max(0, now.Sub(time.Unix(0, overdue.first())))
	}
	if f.DrainRate > 0 {
		f.TimeToDrain = time.Duration(min(float64(f.Backlog)/f.DrainRate*float64(time.Second), math.MaxInt64/2))
	}
	return f
}

// queue is a heap of entries, earliest first.
type queue []*entry

// first returns the earliest time, or the end of time.
func (q queue) first() int64 {
	if len(q) == 0 {
		return math.MaxInt64
	}
	return q[0].at
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].at < q[j].at }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = int32(i), int32(j)
}

func (q *queue) Push(value any) {
	e := value.(*entry)
	e.index = int32(len(*q))
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return e
}
