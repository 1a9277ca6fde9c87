package timers

import (
	"context"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// A message holds an eighth of the hints that remain, so a burst goes in few
	// messages, and its end in small ones that spread evenly over the workers.
	shareOfBurst    = 8
	hintsPerMessage = 64
	// hintsWhenBehind go together once READY is slower than the timers, as each message costs it two syncs.
	hintsWhenBehind = 8
	// catchUpDelay is how long due hints wait while old records are read, since most are then replaced.
	catchUpDelay = time.Second
)

// fire hands each timer on when it is due, and sleeps in between. A timer goes to DUE if it has a tenant, and otherwise to READY or this process's worker.
func (k *shardKeeper) fire(ctx context.Context) error {
	sender, err := pipeline.New(k.Conn)
	if err != nil {
		return err
	}
	defer sender.Close()
	announced := map[string]time.Time{}
	var flow load
	for fewest := 1; ctx.Err() == nil; {
		k.awaitCatchUp(ctx)
		due, next := k.takeDue()
		if len(due) == 0 {
			k.sleepUntil(ctx, next)
			fewest = 1
			continue
		}
		toStore := due
		if flow.add(k.clock.Now(), len(due)) && k.Offer != nil && !k.held {
			toStore = k.offer(due)
		}
		toReady, toDue := k.messages(toStore, fewest)
		last, err := sender.SendAll(ctx, toReady)
		if err != nil {
			return fmt.Errorf("publish to READY: %w", err)
		}
		lastDue, err := sender.SendAll(ctx, toDue)
		if err != nil {
			return fmt.Errorf("publish to DUE: %w", err)
		}
		if len(toDue) > 0 {
			k.announceTenants(due, announced)
		}
		fewest = hintsWhenBehind
		k.mu.Lock()
		k.firing, k.progress.Ready.Last = nil, max(k.progress.Ready.Last, last)
		k.progress.Due.Last = max(k.progress.Due.Last, lastDue)
		if k.wheel.Len()+len(due) >= k.wheelLimit {
			k.roomFreed.Ring()
			k.wakePersist.Ring()
		}
		k.mu.Unlock()
	}
	return ctx.Err()
}

func (k *shardKeeper) takeDue() (due []timer, next int64) {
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

// announceTenants tells the workers which kinds have hints in DUE, at most once a second for each.
func (k *shardKeeper) announceTenants(due []timer, announced map[string]time.Time) {
	maps.DeleteFunc(announced, func(_ string, at time.Time) bool { return time.Since(at) > time.Second })
	for _, t := range due {
		if kind := t.Kind(); t.Tenant != 0 && announced[kind].IsZero() {
			announced[kind] = time.Now()
			k.ns.Nudge(broker.NudgeTenants, []byte(kind))
		}
	}
}

func (k *shardKeeper) messages(due []timer, fewest int) (toReady, toDue []*nats.Msg) {
	type queue struct {
		// kind is empty for upkeep.
		kind   string
		tenant hint.Tenant
		cause  hint.Cause
	}
	queues := map[queue][]hint.Hint{}
	for _, t := range due {
		q := queue{cause: t.Cause, tenant: t.Tenant}
		if !t.Upkeep && k.held {
			continue // They would wait in READY, and take the places of other shards' hints.
		}
		if !t.Upkeep {
			q.kind = t.Kind()
		}
		queues[q] = append(queues[q], t.Hint)
	}
	for q, hints := range queues {
		subject, share, msgs := k.ns.UpkeepQueue(q.cause.String()), 1, &toReady
		switch {
		case q.tenant != 0:
			subject, msgs = k.ns.DueQueue(q.kind, q.tenant.String()), &toDue
		case q.kind != "":
			subject, share = k.ns.RunQueue(q.kind), shareOfBurst
		}
		for len(hints) > 0 {
			n := min(max(len(hints)/share, fewest), hintsPerMessage, len(hints))
			*msgs = append(*msgs, &nats.Msg{Subject: subject, Data: hint.Encode(hints[:n])})
			hints = hints[n:]
		}
	}
	return toReady, toDue
}
