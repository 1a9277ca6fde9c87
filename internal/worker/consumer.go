package worker

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
)

// maxUnanswered bounds the parcels that a kind's workers may hold between them.
const maxUnanswered = 65_536

func (w *Worker) kindConsumer(ctx context.Context, kind string) (jetstream.Consumer, error) {
	return provideConsumer(ctx, w.Space, "run_"+space.StorageName(kind), w.Space.RunQueue(kind),
		func(ctx context.Context) (bool, error) { return w.Paused(ctx, kind) })
}

// provideConsumer returns a consumer of READY, and makes it if it is missing.
func provideConsumer(ctx context.Context, sp *space.Space, name, subject string, startsPaused func(context.Context) (bool, error)) (jetstream.Consumer, error) {
	consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) { return sp.Ready.Consumer(ctx, name) })
	if !errors.Is(err, jetstream.ErrConsumerNotFound) && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return consumer, err
	}
	if _, err := sp.Provide(ctx); err != nil {
		return nil, err
	}
	config := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: subject, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: maxUnanswered,
	}
	if startsPaused != nil {
		paused, err := startsPaused(ctx)
		if err != nil {
			return nil, err
		}
		if paused {
			config.PauseUntil = new(forever())
		}
	}
	return retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
		consumer, err := sp.Ready.CreateConsumer(ctx, config)
		if errors.Is(err, jetstream.ErrConsumerExists) {
			return sp.Ready.Consumer(ctx, name)
		}
		return consumer, err
	})
}
