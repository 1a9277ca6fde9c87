package projections

import (
	"container/heap"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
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
	// stageBlocked is overdue too, but waits behind another action of its key.
	stageBlocked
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
	// behind says that another action of the key must end first.
	behind bool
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
	activity  activity
	snoozes   snoozes
	streaks   streaks
	tenants   tenantBacklogs
	// moveBacklog is told of each change in the size of the backlog.
	moveBacklog func(at time.Time, by int)
}

func newTally() *tally {
	states := action.States()
	return &tally{
		seeds:     [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		timelines: make(map[keyHash]*entry), states: states, counts: make([]int, len(states)), tenants: newTenantBacklogs(),
		snoozes:     snoozes{queued: make(map[*entry]*entry)},
		streaks:     streaks{byKey: make(map[keyHash]*streak)},
		moveBacklog: func(time.Time, int) {},
	}
}

// apply counts a record, and returns the attempts that ended in it.
func (t *tally) apply(record eventstore.Record) []ending {
	key := keyHash{maphash.String(t.seeds[0], record.Key), maphash.String(t.seeds[1], record.Key)}
	// Every record repeats the key's overdue actions, which must not count as falling due again.
	var overdue []int64
	for e := t.timelines[key]; e != nil; e = e.sibling {
		fellDue := e.stage == stageAhead && e.at <= record.At.UnixNano()
		if fellDue {
			t.arrive(time.Unix(0, e.at))
		}
		if fellDue || e.stage == stageOverdue || e.stage == stageBlocked {
			overdue = append(overdue, e.at)
		}
	}
	t.forget(key)
	next := eventlog.RecordOf(record).Timeline.Next().ID
	for _, a := range record.Actions {
		state := slices.Index(t.states, a.State)
		if state < 0 {
			continue // A newer release may know more states.
		}
		e := &entry{key: key, seq: record.Seq, shard: uint8(record.Shard), state: uint8(state), sibling: t.timelines[key]}
		e.stage, e.at = stageOf(a)
		e.behind = len(record.Actions) > 1 && a.ID != next
		t.timelines[key] = e
		t.counts[state]++
		t.tenants.add(e, a.Tenant)
		t.snoozes.add(e, a.SnoozedSince)
		switch i := slices.Index(overdue, e.at); {
		case e.stage == stageAhead && i >= 0:
			overdue = slices.Delete(overdue, i, i+1)
			t.fallDue(e)
		case e.stage == stageAhead && e.at <= record.At.UnixNano():
			t.arrive(record.At)
			t.fallDue(e)
		default:
			heap.Push(&t.queues[e.stage], e)
		}
	}
	for _, due := range overdue {
		// A record that is read late may be from before the action seemed to fall due.
		t.moveBacklog(time.Unix(0, max(due, record.At.UnixNano())), -1)
	}
	t.streaks.note(key, record.Events, record.Actions)
	return t.activity.note(key, record.Events)
}

func (t *tally) arrive(at time.Time) {
	t.activity.arrivals.add(at)
	t.moveBacklog(at, 1)
}

// drop is for a timeline that has left the log with no record of that.
func (t *tally) drop(key keyHash, now time.Time) {
	for e := t.timelines[key]; e != nil; e = e.sibling {
		if e.stage == stageOverdue || e.stage == stageBlocked {
			t.moveBacklog(now, -1)
		}
	}
	t.streaks.end(key)
	t.forget(key)
}

// fallDue takes an entry that is in no queue.
func (t *tally) fallDue(e *entry) {
	e.stage = stageOverdue
	if e.behind {
		e.stage = stageBlocked
	}
	heap.Push(&t.queues[e.stage], e)
	t.tenants.fallDue(e)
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
	t.snoozes.remove(e)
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
		t.arrive(time.Unix(0, e.at))
		t.fallDue(e)
	}
	t.expire(horizon)
}

func (t *tally) expire(horizon time.Time) {
	t.activity.latest.expire(horizon)
	for settled := &t.queues[stageSettled]; settled.first() < horizon.UnixNano(); {
		t.remove((*settled)[0])
	}
}

func (t *tally) empty(now time.Time) bool {
	return len(t.timelines) == 0 && now.Sub(t.activity.starts.last()) > longestSilence
}

// stats completes f, which has what the log does not say: the kind's name, and whether it is handled and paused.
func (t *tally) stats(f KindStats, o obstacles, now time.Time) KindStats {
	overdue, blocked := t.queues[stageOverdue], t.queues[stageBlocked]
	f.Counts = make(map[action.State]int, len(t.states))
	for i, state := range t.states {
		f.Counts[state] = t.counts[i]
	}
	f.Backlog, f.Blocked, f.BacklogAge = len(overdue)+len(blocked), len(blocked), max(overdue.age(now), blocked.age(now))
	f.Snoozed, f.SnoozeAge = len(t.snoozes.bySince), t.snoozes.bySince.age(now)
	f.Tenants = t.tenants.largest(now)
	f.Stuck, f.StuckAge = t.streaks.stuck(now)
	free, held := t.startable(o, now)
	f.Held = held
	if held > 0 {
		f.HeldUntil = o.waitsEnd(now)
	}
	t.activity.measure(&f, o.limits, now, free.age)
	t.activity.judge(&f, o, free, now)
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

// age returns how long ago the earliest time was, or 0.
func (q queue) age(now time.Time) time.Duration { return max(0, now.Sub(time.Unix(0, q.first()))) }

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
