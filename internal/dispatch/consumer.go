package dispatch

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// maxUnanswered bounds the batches that a kind's workers may hold between them.
	maxUnanswered = 65_536
	// maxOpening bounds the kinds that look for their consumers at once, as the broker drops requests when too many wait.
	maxOpening = 8
	// openPatience is how long the search for a consumer may take before that counts as a failure.
	openPatience = 30 * time.Second

	codeAckPendingLimit jetstream.ErrorCode = 10121
)

// provideConsumer returns a consumer of READY, and makes it if it is missing. The kind is empty for an upkeep queue.
func (w *Worker) provideConsumer(ctx context.Context, name, subject, kind string) (jetstream.Consumer, error) {
	if kind != "" {
		if w.opening.Acquire(ctx, 1) != nil {
			return nil, retry.GaveUp(ctx, nil)
		}
		defer w.opening.Release(1)
	}
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) { return w.Ready.Consumer(ctx, name) })
	if !errors.Is(err, jetstream.ErrConsumerNotFound) && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return consumer, err
	}
	if _, err := w.Namespace.Provide(ctx); err != nil {
		return nil, err
	}
	config := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: subject, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: maxUnanswered,
	}
	create := func(ctx context.Context) (jetstream.Consumer, error) {
		if kind != "" {
			paused, err := w.Paused(ctx, kind)
			if err != nil {
				return nil, err
			}
			if config.PauseUntil = nil; paused {
				config.PauseUntil = new(forever())
			}
		}
		return w.createConsumer(ctx, config)
	}
	if consumer, err = create(ctx); errors.Is(err, jetstream.ErrMaximumConsumersLimit) {
		return w.createAtLimit(ctx, create)
	}
	return consumer, err
}

// createConsumer lowers max_ack_pending to what the server, the account and the stream allow.
// A client cannot read the server's limit, but a refusal ends with it.
func (w *Worker) createConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	for {
		consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
			consumer, err := w.Ready.CreateConsumer(ctx, config)
			if errors.Is(err, jetstream.ErrConsumerExists) {
				return w.Ready.Consumer(ctx, config.Durable)
			}
			return consumer, err
		})
		refusal, ok := errors.AsType[*jetstream.APIError](err)
		if !ok || refusal.ErrorCode != codeAckPendingLimit || config.MaxAckPending == 0 {
			return consumer, err
		}
		limit, _ := strconv.Atoi(refusal.Description[strings.LastIndexByte(refusal.Description, ' ')+1:])
		if limit < 0 || limit >= config.MaxAckPending {
			limit = 0 // The broker then chooses.
		}
		config.MaxAckPending = limit
	}
}
