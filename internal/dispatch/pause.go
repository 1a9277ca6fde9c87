package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// pauseMemory is how long a process trusts what it last read about a pause.
	pauseMemory = 100 * time.Millisecond
	// pausePatience is how long a read of it may take: long enough for a broker that is only busy.
	pausePatience = time.Second
)

// A pause is kept twice. The consumer's pause stops deliveries at once. The key
// in the control bucket stops hints already delivered, and outlasts a rebuilt READY.
func pauseKey(kind string) string { return "pause." + kind }

// forever stands in for no deadline, which a consumer's pause must have.
func forever() time.Time { return time.Date(2262, time.January, 1, 0, 0, 0, 0, time.UTC) }

// SetPaused stops or resumes the starting of a kind's actions, in every process.
func (w *Worker) SetPaused(ctx context.Context, kind string, paused bool) error {
	if _, err := w.kindConsumer(ctx, kind); err != nil {
		return err
	}
	var mark []byte
	if paused {
		mark = []byte("paused")
	}
	if err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := w.Namespace.Control.Put(ctx, pauseKey(kind), mark)
		return err
	}); err != nil {
		return err
	}
	w.forgetPause(kind)
	// Another caller may set the key meanwhile. Whoever sets the consumer last then makes it agree.
	for {
		err := w.pauseConsumer(ctx, kindConsumerName(kind), paused)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			// It was deleted meanwhile, to make room for another kind.
			if _, err = w.kindConsumer(ctx, kind); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		marked, err := w.Paused(ctx, kind)
		if err != nil || marked == paused {
			return err
		}
		paused = marked
	}
}

func (w *Worker) pauseConsumer(ctx context.Context, name string, paused bool) error {
	return retry.Do(ctx, func(ctx context.Context) (err error) {
		if paused {
			_, err = w.Namespace.Ready.PauseConsumer(ctx, name, forever())
		} else {
			_, err = w.Namespace.Ready.ResumeConsumer(ctx, name)
		}
		return err
	})
}

// Paused reports whether a kind is paused.
func (w *Worker) Paused(ctx context.Context, kind string) (bool, error) {
	return retry.Get(ctx, func(ctx context.Context) (bool, error) {
		mark, _, err := kv.Load(ctx, w.Namespace.Control, pauseKey(kind))
		return len(mark) > 0, err
	})
}

func (w *Worker) forgetPause(kind string) {
	w.mu.Lock()
	p := w.pools[kind]
	w.mu.Unlock()
	if p != nil {
		p.pause.mu.Lock()
		defer p.pause.mu.Unlock()
		p.pause.readAt = time.Time{}
	}
}

type pauseCache struct {
	mu     sync.Mutex
	paused bool
	readAt time.Time
}

// paused keeps to its last answer while the bucket cannot be read.
func (p *pool) paused(ctx context.Context) bool {
	p.pause.mu.Lock()
	defer p.pause.mu.Unlock()
	if p.worker.Clock.Now().Sub(p.pause.readAt).Abs() >= pauseMemory {
		brief, cancel := context.WithTimeout(ctx, pausePatience)
		defer cancel()
		paused, err := p.worker.Paused(brief, p.kind)
		if err == nil {
			p.pause.paused = paused
		} else {
			err = fmt.Errorf("cannot be read, so the last answer holds: %w", err)
		}
		if ctx.Err() == nil {
			p.worker.Namespace.Health.ReportFor(ctx, ackWait, health.Queue, "the pause of kind "+p.kind, err)
		}
		p.pause.readAt = p.worker.Clock.Now()
	}
	return p.pause.paused
}
