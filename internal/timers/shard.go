package timers

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/internal/timers/wheel"
)

const (
	// nearHints bounds the wheels of all shards: loading stops there, and tailing at twice that.
	nearHints = 400_000
	// farBatch is how many far hints are gathered before they are written without delay.
	farBatch = 16_384
)

// shardKeeper keeps time for one shard, in three loops: tail reads the log, fire publishes due hints, and persist moves far hints
// to and from TIMERS. Its run ends at the first error of any, and a new one starts from the checkpoint.
type shardKeeper struct {
	shared
	shard int
	// wheelLimit is this shard's share of nearHints.
	wheelLimit int
	// catchUpTo is the end of the log when this run began.
	catchUpTo uint64
	// held says that the shard was held when this run began, and rebuilding that it began from the start of the log.
	held, rebuilding bool
	store            timerStore

	wakeFire, wakePersist, roomFreed clock.Bell

	mu    sync.Mutex
	wheel *wheel.Wheel[timerKey, timer]
	// firing has left the wheel, and is not yet safe in DUE.
	firing []timer
	// alarmAt is when the fire loop wakes by itself.
	alarmAt int64
	// far has the far hints that are not yet safe in TIMERS.
	far map[timerKey]hint.Hint
	// labelled has the records with labels that are not yet safe in LABELS.
	labelled index.Batch
	// progress is what the next checkpoint is made from.
	progress checkpoint
	// unsaved says that a checkpoint or a purge is to come, and hurry that it should not wait.
	unsaved, hurry bool
	catchingUp     bool
	// persistIdle says that the persist loop is asleep, until nextLoad at the latest.
	persistIdle bool
	nextLoad    time.Time
}

type timerKey struct {
	name   string
	upkeep bool
}

// timer is a hint in memory. Its source must outlive it: the log from the
// checkpoint on, or the window that it was loaded from.
type timer struct {
	hint.Hint
	fromLog, fromWindow bool
}

func openShard(ctx context.Context, common shared, shard int) (*shardKeeper, error) {
	k := &shardKeeper{
		shared: common, shard: shard, wheelLimit: nearHints / len(common.Logs),
		wakeFire: clock.NewBell(), wakePersist: clock.NewBell(), roomFreed: clock.NewBell(),
		wheel: wheel.New[timerKey, timer](), far: make(map[timerKey]hint.Hint), alarmAt: math.MaxInt64,
	}
	k.store = timerStore{shardKeeper: k, windows: make(map[windowID]*windowState), outgoing: make(map[windowID][]hint.Hint)}
	// The checkpoint comes first: every hint before it is then in a window that is listed.
	if err := k.store.openCheckpoint(ctx); err != nil {
		return nil, err
	}
	if k.held && !k.store.saved.Held {
		if err := k.store.writeCheckpoint(ctx, k.store.saved); err != nil {
			return nil, err
		}
	}
	k.progress, k.store.labelState = k.store.saved, k.store.saved.Labels.State
	k.progress.Seen, k.progress.SeenAt = k.progress.Seq, 0
	var err error
	if k.catchingUp, err = k.ns.HasAfter(ctx, shard, k.progress.Seq); err != nil {
		return nil, err
	}
	if err := k.store.checkEnd(ctx, k.catchUpTo); err != nil {
		return nil, err
	}
	return k, k.store.list(ctx)
}

func (k *shardKeeper) run(ctx context.Context) error {
	group, loops := errgroup.WithContext(ctx)
	group.Go(func() error { return k.tail(loops) })
	group.Go(func() error { return k.fire(loops) })
	group.Go(func() error { return k.store.persist(loops) })
	return group.Wait()
}

func (k *shardKeeper) tail(ctx context.Context) error {
	prefix := len(k.ns.LogPrefix(k.shard))
	after, reconnects := k.progress.Seq, k.Conn.Stats().Reconnects
	return k.ns.Follow(ctx, k.shard, after, true, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		k.losses.NoteRead(k.shard, meta.Sequence.Stream, meta.Timestamp, reconnects)
		seq, header := meta.Sequence.Stream, msg.Headers().Get(hint.Header)
		gap := seq > after+1
		if gap {
			if err := k.checkGap(ctx, after, seq); err != nil {
				return err
			}
		}
		// DUE may still have hints of what a rebuild finds gone, and of what the first release will delete.
		if gap && k.rebuilding && after < k.catchUpTo || hint.IsFirstRelease(header) {
			k.mu.Lock()
			k.progress.WholeFrom = max(k.progress.WholeFrom, seq+1)
			k.mu.Unlock()
		}
		after = seq
		full := k.note(msg.Subject()[prefix:], hint.ParseWakes(header), index.ParseHeader(msg.Headers()), meta)
		for ; full; full = k.isFull() {
			select {
			case <-k.roomFreed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
}

// note replaces a timeline's hints with those of its newest record.
func (k *shardKeeper) note(name string, wakes hint.Wakes, labels index.Header, meta *jetstream.MsgMetadata) (full bool) {
	now := k.clock.Now().UnixNano()
	k.mu.Lock()
	defer k.mu.Unlock()
	run := hint.Hint{At: wakes.Run, Tenant: wakes.Tenant, Priority: wakes.Priority}
	upkeep := hint.Hint{At: wakes.Upkeep, Upkeep: true, Cause: wakes.Cause}
	for _, h := range [...]hint.Hint{run, upkeep} {
		h.Shard, h.Name, h.Seq = k.shard, name, meta.Sequence.Stream
		key := timerKey{name, h.Upkeep}
		if old, ok := k.wheel.Get(key); ok && old.Seq <= h.Seq {
			k.wheel.Remove(key)
		}
		switch {
		case h.At == 0:
			delete(k.far, key)
		case isNear(h, now):
			delete(k.far, key)
			k.addTimer(timer{Hint: h, fromLog: true})
		default:
			k.far[key] = h
		}
	}
	k.labelled.Add(index.Entry{Seq: meta.Sequence.Stream, Name: name}, labels)
	k.progress.Seen, k.progress.SeenAt = meta.Sequence.Stream, meta.Timestamp.UnixNano()
	if k.catchingUp && (meta.NumPending == 0 || meta.Sequence.Stream >= k.catchUpTo) {
		k.catchingUp = false
		k.wakeFire.Ring()
	}
	if many := max(len(k.far), k.labelled.Size) >= farBatch; !k.unsaved || many {
		k.unsaved, k.hurry = true, k.hurry || many
		k.wakePersist.Ring()
	}
	return k.isFullLocked()
}

// addTimer puts a timer in the wheel, unless the wheel has one of a newer record. The lock is held.
func (k *shardKeeper) addTimer(t timer) {
	key := timerKey{t.Name, t.Upkeep}
	if old, ok := k.wheel.Get(key); ok {
		if old.Seq > t.Seq {
			return
		}
		t.fromLog, t.fromWindow = t.fromLog || old.fromLog, t.fromWindow || old.fromWindow
	}
	k.wheel.Set(key, t.At, t)
	if t.At < k.alarmAt {
		k.alarmAt = t.At
		k.wakeFire.Ring()
	}
}

// oldestNeeded returns the earliest record and the earliest window time that a timer in memory still needs.
func (k *shardKeeper) oldestNeeded() (seq uint64, windowAt int64) {
	seq, windowAt = math.MaxUint64, math.MaxInt64
	consider := func(t timer) {
		if t.fromLog {
			seq = min(seq, t.Seq)
		}
		if t.fromWindow {
			windowAt = min(windowAt, t.At)
		}
	}
	for t := range k.wheel.All() {
		consider(t)
	}
	for _, t := range k.firing {
		consider(t)
	}
	return seq, windowAt
}

func (k *shardKeeper) isFull() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.isFullLocked()
}

func (k *shardKeeper) isFullLocked() bool {
	return k.wheel.Len() >= 2*k.wheelLimit || max(len(k.far), k.labelled.Size) >= 2*farBatch
}

// rest reports whether the keeper has seen the whole log and has nothing to do before until.
func (k *shardKeeper) rest(ctx context.Context) (resting bool, until time.Time, err error) {
	k.mu.Lock()
	// Applying operations writes to the log, so that must be over before the look at its end.
	seen, wasIdle := k.progress.Seen, k.persistIdle && len(k.labelled.Stamped) == 0
	k.mu.Unlock()
	if behind, err := k.ns.HasAfter(ctx, k.shard, seen); behind || err != nil {
		return false, until, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.far) > 0 || len(k.labelled.Stamped) > 0 {
		k.hurry = true
		k.wakePersist.Ring()
		return false, until, nil
	}
	until = k.nextLoad
	if at, ok := k.wheel.Next(); ok {
		until = clock.Sooner(until, time.Unix(0, at))
	}
	return wasIdle && k.persistIdle && len(k.firing) == 0 && (until.IsZero() || until.After(k.clock.Now())), until, nil
}
