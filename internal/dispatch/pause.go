package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

// forever stands in for no deadline, which a consumer's pause must have.
func forever() time.Time { return time.Date(2262, time.January, 1, 0, 0, 0, 0, time.UTC) }

// SetPaused stops or resumes the starting of a kind's actions, in every process.
//
// A pause is kept twice. The consumer's pause stops deliveries at once. The key in the control
// bucket stops the hints that were already delivered, and outlasts a rebuilt READY, so it is the truth.
func (w *Worker) SetPaused(ctx context.Context, kind string, paused bool) error {
	err := w.setPaused(ctx, kind, paused)
	if retry.Full(err) {
		return fmt.Errorf("%w: %w", eventlog.ErrStorageFull, err)
	}
	return err
}

func (w *Worker) setPaused(ctx context.Context, kind string, paused bool) error {
	name, subject := broker.KindConsumer(kind), w.Namespace.RunQueue(kind)
	if _, err := w.provideConsumer(ctx, name, subject, kind); err != nil {
		return err
	}
	if err := w.admission.SetPaused(ctx, kind, paused); err != nil {
		return err
	}
	if !paused {
		if err := w.setBusy(ctx, kind, time.Time{}); err != nil {
			return err
		}
	}
	// Another caller may set the key meanwhile. Whoever sets the consumer last then makes it agree.
	for {
		err := retry.Do(ctx, func(ctx context.Context) (err error) {
			if paused {
				_, err = w.Ready.PauseConsumer(ctx, name, forever())
			} else {
				_, err = w.Ready.ResumeConsumer(ctx, name)
			}
			return err
		})
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			// It was deleted meanwhile, to make room for another kind.
			if _, err = w.provideConsumer(ctx, name, subject, kind); err == nil {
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

// Paused reports whether a kind is paused.
func (w *Worker) Paused(ctx context.Context, kind string) (bool, error) {
	return w.admission.Paused(ctx, kind)
}
