package timers

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"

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

// fire hands each timer to READY when it is due, and sleeps in between.
func (w *watch) fire(ctx context.Context) error {
	sender, err := pipeline.New(w.ns.Conn)
	if err != nil {
		return err
	}
	defer sender.Close()
	for fewest := 1; ctx.Err() == nil; {
		w.awaitCatchUp(ctx)
		due, next := w.takeDue()
		if len(due) == 0 {
			w.sleepUntil(ctx, next)
			fewest = 1
			continue
		}
		last, err := sender.SendAll(ctx, w.readyMessages(due, fewest))
		if err != nil {
			return fmt.Errorf("publish to READY: %w", err)
		}
		fewest = hintsWhenBehind
		w.mu.Lock()
		w.firing, w.progress.Ready.Last = nil, max(w.progress.Ready.Last, last)
		if w.wheel.Len()+len(due) >= w.wheelLimit {
			w.roomBell.Ring()
			w.shelfBell.Ring()
		}
		w.mu.Unlock()
	}
	return ctx.Err()
}

func (w *watch) takeDue() (due []timer, next int64) {
	now := w.clock.Now().UnixNano()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.firing, w.alarmAt = w.wheel.PopDue(now), math.MaxInt64
	if at, ok := w.wheel.Next(); ok {
		w.alarmAt = at
	}
	return w.firing, w.alarmAt
}

func (w *watch) sleepUntil(ctx context.Context, at int64) {
	if at != math.MaxInt64 {
		defer w.clock.At(time.Unix(0, at), w.fireBell.Ring)()
	}
	select {
	case <-w.fireBell:
	case <-ctx.Done():
	}
}

func (w *watch) awaitCatchUp(ctx context.Context) {
	var enough <-chan time.Time
	for {
		w.mu.Lock()
		wait := w.catchingUp && w.wheel.Len() < w.wheelLimit
		w.mu.Unlock()
		if !wait {
			return
		}
		if enough == nil {
			enough = time.After(catchUpDelay)
		}
		select {
		case <-w.fireBell:
		case <-enough:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *watch) readyMessages(due []timer, fewest int) (msgs []*nats.Msg) {
	type queue struct {
		// kind is empty for upkeep.
		kind  string
		cause hint.Cause
	}
	queues := map[queue][]hint.Hint{}
	for _, t := range due {
		q := queue{cause: t.Cause}
		if !t.Upkeep && w.held {
			continue // They would wait in READY, and take the places of other shards' hints.
		}
		if !t.Upkeep {
			q.kind = t.Kind()
		}
		queues[q] = append(queues[q], t.Hint)
	}
	for q, hints := range queues {
		subject, share := w.ns.UpkeepQueue(q.cause.String()), 1
		if q.kind != "" {
			subject, share = w.ns.RunQueue(q.kind), shareOfBurst
		}
		for len(hints) > 0 {
			n := min(max(len(hints)/share, fewest), hintsPerMessage, len(hints))
			msgs = append(msgs, &nats.Msg{Subject: subject, Data: hint.Encode(hints[:n])})
			hints = hints[n:]
		}
	}
	return msgs
}
