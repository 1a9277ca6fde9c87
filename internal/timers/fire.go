package timers

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// catchUpDelay is how long due hints wait while old records are read, since most are then replaced.
const catchUpDelay = time.Second

// fire sends each timer to DUE when its time has come, and sleeps in between. Those that fall due during one write go together in the next.
func (k *shardKeeper) fire(ctx context.Context) error {
	sender, err := pipeline.New(k.Conn)
	if err != nil {
		return err
	}
	defer sender.Close()
	for ctx.Err() == nil {
		k.awaitCatchUp(ctx)
		timers, next := k.takeDue()
		if len(timers) == 0 {
			k.sleepUntil(ctx, next)
			continue
		}
		last, err := sender.SendAll(ctx, due.Messages(k.ns, k.hintsToFire(timers)))
		if err != nil {
			return fmt.Errorf("publish to DUE: %w", err)
		}
		k.mu.Lock()
		k.firing = nil
		k.progress.Due.Last = max(k.progress.Due.Last, last)
		if k.wheel.Len()+len(timers) >= k.wheelLimit {
			k.roomFreed.Ring()
			k.wakePersist.Ring()
		}
		k.mu.Unlock()
	}
	return ctx.Err()
}

// hintsToFire leaves out a held shard's hints that need a handler. They could not start, and would hold up other shards' hints.
func (k *shardKeeper) hintsToFire(timers []timer) []hint.Hint {
	hints := make([]hint.Hint, 0, len(timers))
	for _, t := range timers {
		if t.Upkeep || !k.held {
			hints = append(hints, t.Hint)
		}
	}
	return hints
}

func (k *shardKeeper) takeDue() (timers []timer, next int64) {
	now := k.clock.Now().UnixNano()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.firing, k.alarmAt = k.wheel.PopDue(now), math.MaxInt64
	if at, ok := k.wheel.Next(); ok {
		k.alarmAt = at
	}
	return k.firing, k.alarmAt
}

func (k *shardKeeper) sleepUntil(ctx context.Context, at int64) {
	if at != math.MaxInt64 {
		defer k.clock.At(time.Unix(0, at), k.wakeFire.Ring)()
	}
	select {
	case <-k.wakeFire:
	case <-ctx.Done():
	}
}

func (k *shardKeeper) awaitCatchUp(ctx context.Context) {
	var enough <-chan time.Time
	for {
		k.mu.Lock()
		wait := k.catchingUp && k.wheel.Len() < k.wheelLimit
		k.mu.Unlock()
		if !wait {
			return
		}
		if enough == nil {
			enough = time.After(catchUpDelay)
		}
		select {
		case <-k.wakeFire:
		case <-enough:
			return
		case <-ctx.Done():
			return
		}
	}
}
