package projections

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/eventlog"
)

// waitsAtOnce bounds the kinds whose waits are read at a time.
const waitsAtOnce = 8

// obstacles is what keeps a kind's overdue actions from starting, however many workers it has.
type obstacles struct {
	limits broker.KindLimits
	waits  dispatch.Waits
	// heldShards has only those that are held.
	heldShards  map[uint8]bool
	storageFull bool
}

// readObstacles asks the broker only about the kinds with a backlog. It keeps to the last reading if there is no new one.
func (st *Stats) readObstacles(ctx context.Context) {
	brief, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	found, err := st.obstaclesOf(brief, st.kindsBehind())
	if err != nil {
		if ctx.Err() == nil {
			st.namespace.Logger.WarnContext(ctx, "the stats have the holds as they were last read", "error", err)
		}
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.obstacles = found
}

func (st *Stats) kindsBehind() (kinds []string) {
	// A backlog that will be old enough to judge by the end of the reading counts too.
	due := eventlog.Of(st.store).Now().Add(-settledAfter / 2).UnixNano()
	st.mu.Lock()
	defer st.mu.Unlock()
	for kind, t := range st.kinds {
		handled := st.namespace.Roster.Handled(kind)
		mayStart := !st.paused[kind] && (handled == nil || *handled)
		if mayStart && min(t.queues[stageOverdue].first(), t.queues[stageAhead].first()) <= due {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (st *Stats) obstaclesOf(ctx context.Context, kinds []string) (map[string]obstacles, error) {
	found := make(map[string]obstacles, len(kinds))
	if len(kinds) == 0 {
		return found, nil
	}
	log := eventlog.Of(st.store)
	shared := obstacles{
		heldShards:  map[uint8]bool{},
		storageFull: log.LacksRoomToStart(ctx, action.Action{State: action.StateWaiting}),
	}
	for shard := range st.store.Shards() {
		held, err := log.Losses().Held(ctx, shard)
		if err != nil {
			return nil, err
		}
		if held {
			shared.heldShards[uint8(shard)] = true
		}
	}

	waits := make([]dispatch.Waits, len(kinds))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(waitsAtOnce)
	for i, kind := range kinds {
		group.Go(func() (err error) {
			waits[i], err = dispatch.ReadWaits(reading, st.namespace, kind)
			return err
		})
	}
	err := group.Wait()
	for i, kind := range kinds {
		shared.waits = waits[i]
		found[kind] = shared
	}
	return found, err
}

// startable is the part of a backlog that is neither blocked nor held.
type startable struct {
	count int
	age   time.Duration
}

// startable also returns how many overdue actions are held.
func (t *tally) startable(o obstacles, now time.Time) (free startable, held int) {
	overdue := t.queues[stageOverdue]
	if o.storageFull || o.limits.Source != "" || o.waits.Kind.After(now) {
		return startable{}, len(overdue)
	}
	if len(o.heldShards) == 0 && !o.waits.LastOfTenants().After(now) {
		return startable{count: len(overdue), age: overdue.age(now)}, 0
	}
	// A tenant's wait is found by a hash of its name, which is too slow to take for each action.
	waiting := map[string]bool{"": o.waits.OfTenant("").After(now)}
	for tenant := range t.tenants.overdue {
		waiting[tenant.Value()] = o.waits.OfTenant(tenant.Value()).After(now)
	}
	for _, e := range overdue {
		if o.heldShards[e.shard] || waiting[t.tenants.of(e)] {
			held++
			continue
		}
		free.count++
		free.age = max(free.age, now.Sub(time.Unix(0, e.at)))
	}
	return free, held
}

// waitsEnd returns when the waits for busy services end. It is zero if there is none, or if their end would not be enough.
func (o obstacles) waitsEnd(now time.Time) time.Time {
	last := o.waits.LastOfTenants()
	if o.waits.Kind.After(last) {
		last = o.waits.Kind
	}
	if !last.After(now) || o.storageFull || len(o.heldShards) > 0 {
		return time.Time{}
	}
	return last
}
