package timers

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/internal/timers/wheel"
)

const (
	// nearHints bounds the wheels of all shards: loading stops there, and tailing at twice that.
	nearHints = 400_000
	// spillBatch is how many far hints are gathered before they are written without delay.
	spillBatch = 16_384
)

// watch is one spell of keeping time for one shard. Its three loops are tail,
// fire and shelve. It ends at the first error of any.
type watch struct {
	ns    *broker.Namespace
	clock clock.Clock
	shard int
	// wheelLimit is this shard's share of nearHints.
	wheelLimit int
	// catchUpTo is the end of the log when the watch began.
	catchUpTo uint64
	losses    *loss.Detector
	// held says that the shard was held when the watch began, and rebuilding that it began from the start of the log.
	held, rebuilding bool
	shelf            shelf

	fireBell, shelfBell, roomBell clock.Bell

	mu    sync.Mutex
	wheel *wheel.Wheel[timerKey, timer]
	// firing has left the wheel, and is not yet safe in READY.
	firing []timer
	// alarmAt is when the fire loop wakes by itself.
	alarmAt int64
	// spill has the far hints that are not yet safe in TIMERS.
	spill map[timerKey]hint.Hint
	// progress is what the next checkpoint is made from.
	progress checkpoint
	// unsaved says that a checkpoint or a purge is to come, and hurry that it should not wait.
	unsaved, hurry bool
	catchingUp     bool
	// shelfRests says that the shelve loop is asleep, until nextLoad at the latest.
	shelfRests bool
	nextLoad   time.Time
}

type timerKey struct {
	name   string
	upkeep bool
}

// timer is a hint in memory. Its source must outlive it: the log from the
// checkpoint on, or the bucket that it was loaded from.
type timer struct {
	hint.Hint
	fromLog, fromBucket bool
}

func openWatch(ctx context.Context, ns *broker.Namespace, clk clock.Clock, losses *loss.Detector, shard int) (*watch, error) {
	w := &watch{
		ns: ns, clock: clk, losses: losses, shard: shard, wheelLimit: nearHints / len(ns.Logs),
		fireBell: clock.NewBell(), shelfBell: clock.NewBell(), roomBell: clock.NewBell(),
		wheel: wheel.New[timerKey, timer](), spill: make(map[timerKey]hint.Hint), alarmAt: math.MaxInt64,
	}
	w.shelf = shelf{watch: w, buckets: make(map[bucketID]*bucketState), outgoing: make(map[bucketID][]hint.Hint)}
	// The checkpoint comes first: every hint before it is then in a bucket that is listed.
	if err := w.shelf.openCheckpoint(ctx); err != nil {
		return nil, err
	}
	if w.held && !w.shelf.saved.Held {
		if err := w.shelf.writeCheckpoint(ctx, w.shelf.saved); err != nil {
			return nil, err
		}
	}
	w.progress = w.shelf.saved
	w.progress.Seen, w.progress.SeenAt = w.progress.Seq, 0
	var err error
	if w.catchingUp, err = ns.HasAfter(ctx, shard, w.progress.Seq); err != nil {
		return nil, err
	}
	if err := w.shelf.checkEnd(ctx, w.catchUpTo); err != nil {
		return nil, err
	}
	return w, w.shelf.list(ctx)
}

func (w *watch) run(ctx context.Context) error {
	group, loops := errgroup.WithContext(ctx)
	group.Go(func() error { return w.tail(loops) })
	group.Go(func() error { return w.fire(loops) })
	group.Go(func() error { return w.shelf.shelve(loops) })
	return group.Wait()
}

func (w *watch) tail(ctx context.Context) error {
	prefix := len(w.ns.LogPrefix(w.shard))
	after := w.progress.Seq
	return w.ns.Follow(ctx, w.shard, after, true, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		seq, header := meta.Sequence.Stream, msg.Headers().Get(hint.Header)
		gap := seq > after+1
		if gap {
			if err := w.checkGap(ctx, after, seq); err != nil {
				return err
			}
		}
		// READY may still have hints of what a rebuild finds gone, and of what the first release will delete.
		if gap && w.rebuilding && after < w.catchUpTo || hint.IsFirstRelease(header) {
			w.mu.Lock()
			w.progress.WholeFrom = max(w.progress.WholeFrom, seq+1)
			w.mu.Unlock()
		}
		after = seq
		full := w.note(msg.Subject()[prefix:], hint.ParseWakes(header), meta)
		for ; full; full = w.isFull() {
			select {
			case <-w.roomBell:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
}

// note replaces a timeline's hints with those of its newest record.
func (w *watch) note(name string, wakes hint.Wakes, meta *jetstream.MsgMetadata) (full bool) {
	now := w.clock.Now().UnixNano()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range [...]hint.Hint{{At: wakes.Run}, {At: wakes.Upkeep, Upkeep: true, Cause: wakes.Cause}} {
		h.Shard, h.Name, h.Seq = w.shard, name, meta.Sequence.Stream
		key := timerKey{name, h.Upkeep}
		if old, ok := w.wheel.Get(key); ok && old.Seq <= h.Seq {
			w.wheel.Remove(key)
		}
		switch {
		case h.At == 0:
			delete(w.spill, key)
		case isNear(h, now):
			delete(w.spill, key)
			w.hold(timer{Hint: h, fromLog: true})
		default:
			w.spill[key] = h
		}
	}
	w.progress.Seen, w.progress.SeenAt = meta.Sequence.Stream, meta.Timestamp.UnixNano()
	if w.catchingUp && (meta.NumPending == 0 || meta.Sequence.Stream >= w.catchUpTo) {
		w.catchingUp = false
		w.fireBell.Ring()
	}
	if many := len(w.spill) >= spillBatch; !w.unsaved || many {
		w.unsaved, w.hurry = true, w.hurry || many
		w.shelfBell.Ring()
	}
	return w.isFullLocked()
}

// hold puts a timer in the wheel, unless the wheel has one of a newer record. The lock is held.
func (w *watch) hold(t timer) {
	key := timerKey{t.Name, t.Upkeep}
	if old, ok := w.wheel.Get(key); ok {
		if old.Seq > t.Seq {
			return
		}
		t.fromLog, t.fromBucket = t.fromLog || old.fromLog, t.fromBucket || old.fromBucket
	}
	w.wheel.Set(key, t.At, t)
	if t.At < w.alarmAt {
		w.alarmAt = t.At
		w.fireBell.Ring()
	}
}

// oldestHeld returns the earliest record and the earliest bucket time that a timer in memory still needs.
func (w *watch) oldestHeld() (seq uint64, bucketAt int64) {
	seq, bucketAt = math.MaxUint64, math.MaxInt64
	consider := func(t timer) {
		if t.fromLog {
			seq = min(seq, t.Seq)
		}
		if t.fromBucket {
			bucketAt = min(bucketAt, t.At)
		}
	}
	for t := range w.wheel.All() {
		consider(t)
	}
	for _, t := range w.firing {
		consider(t)
	}
	return seq, bucketAt
}

func (w *watch) isFull() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.isFullLocked()
}

func (w *watch) isFullLocked() bool {
	return w.wheel.Len() >= 2*w.wheelLimit || len(w.spill) >= 2*spillBatch
}

// rest reports whether the watch has seen the whole log and has nothing to do before until.
func (w *watch) rest(ctx context.Context) (resting bool, until time.Time, err error) {
	w.mu.Lock()
	seen := w.progress.Seen
	w.mu.Unlock()
	if behind, err := w.ns.HasAfter(ctx, w.shard, seen); behind || err != nil {
		return false, until, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.spill) > 0 {
		w.hurry = true
		w.shelfBell.Ring()
		return false, until, nil
	}
	until = w.nextLoad
	if at, ok := w.wheel.Next(); ok {
		until = clock.Sooner(until, time.Unix(0, at))
	}
	return w.shelfRests && len(w.firing) == 0 && (until.IsZero() || until.After(w.clock.Now())), until, nil
}
