package subscriptions

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/group"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/send"
	"github.com/unless/unless/internal/wire"
)

const (
	// groupPrefix has a dot, which the name of a user's own group cannot have.
	groupPrefix = "subscription."
	// stopGrace is how long a try that is under way may go on after a stop, so that a restart need not repeat it.
	stopGrace = 2 * time.Second
	// A group that fails, as it does when its place cannot be saved, runs again after a wait between these.
	firstRestart, longestRestart = time.Second, time.Minute
)

// subscription is this process's part in one subscription.
type subscription struct {
	name     string
	store    *eventstore.Store
	log      *eventlog.Store
	logger   *slog.Logger
	group    *group.Group
	settings atomic.Pointer[settings]
	failures failures
	// retrying counts the events that wait for their next try.
	retrying atomic.Int64
}

// settings is what a reload replaces.
type settings struct {
	Spec
	// slots is held only during a try, so that events which wait for a retry keep no others out.
	slots *semaphore.Weighted
	// replaced is closed when there are newer settings.
	replaced chan struct{}
}

func newSubscription(store *eventstore.Store, spec Spec) *subscription {
	log := eventlog.Of(store)
	s := &subscription{
		name: spec.Name, store: store, log: log, logger: log.Namespace().Logger.With("subscription", spec.Name),
	}
	s.group = group.New(store, group.Config{
		Name: groupPrefix + spec.Name, FromNow: !spec.FromStart, SideBySide: true,
		Wants: s.wants, Handle: s.handle, HandleGap: s.noteGap,
	})
	s.adopt(spec)
	return s
}

func (s *subscription) adopt(spec Spec) {
	next := &settings{Spec: spec.completed(), replaced: make(chan struct{})}
	next.slots = semaphore.NewWeighted(int64(next.Concurrency))
	if present := s.settings.Load(); present != nil && present.Concurrency == next.Concurrency {
		next.slots = present.slots
	}
	if earlier := s.settings.Swap(next); earlier != nil {
		close(earlier.replaced)
	}
}

func (s *subscription) run(ctx context.Context) {
	troubles := s.log.Namespace().Health
	defer troubles.Report(ctx, health.Subscription, s.name, nil)
	for failures := 0; ; failures++ {
		err := s.group.Run(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := backoff.Doubled(firstRestart, longestRestart, failures)
		troubles.ReportFor(ctx, 2*wait, health.Subscription, "the group of "+s.name, err)
		_ = retry.Pause(ctx, wait)
	}
}

func (s *subscription) wants(record eventstore.Record) bool {
	current := s.settings.Load()
	return slices.ContainsFunc(record.Events, func(event action.Event) bool {
		return current.Chooses(record.Kind, event.Type)
	})
}

func (s *subscription) handle(ctx context.Context, record eventstore.Record) error {
	for index := range record.Events {
		if err := s.deliver(ctx, record, index); err != nil {
			return err
		}
	}
	return nil
}

// deliver returns nil once the target has the event, or the settings no longer ask for it.
func (s *subscription) deliver(ctx context.Context, record eventstore.Record, index int) error {
	event, id := record.Events[index], eventlog.RecordOf(record).EventID(index)
	defer s.failures.remove(record.Shard, record.Seq)
	for tries := 1; ; tries++ {
		current := s.settings.Load()
		if !current.Chooses(record.Kind, event.Type) {
			return nil
		}
		if slices.Contains(current.Skip, id) {
			s.logger.WarnContext(ctx, "an event is skipped, as the settings say",
				"id", id, "kind", record.Kind, "key", record.Key, "type", event.Type)
			return nil
		}
		err := s.try(ctx, current, record, index)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		wait := current.waitAfter(tries, err)
		// A target that is down fails every event, and the oldest speaks for them all.
		if oldest := s.failures.add(record.Shard, record.Seq); oldest {
			s.logger.WarnContext(ctx, "an event was not sent, and holds up its key until it is",
				"id", id, "kind", record.Kind, "key", record.Key, "type", event.Type, "retry_in", wait, "error", err)
			s.noteFailure(ctx, record, wire.FailingEvent{
				ID: id, Kind: record.Kind, Type: event.Type, At: event.At.UTC(), Tries: tries, Error: err.Error(),
			})
		}
		if err := s.awaitRetry(ctx, current, wait); err != nil {
			return err
		}
	}
}

func (s *subscription) try(ctx context.Context, current *settings, record eventstore.Record, index int) error {
	if err := current.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer current.slots.Release(1)
	// The record may have waited for long, and nothing of an erased key may leave afterwards.
	if erased, err := s.isErased(ctx, record); erased || err != nil {
		return err
	}
	event, err := s.eventOf(ctx, record, index)
	if err != nil {
		return err
	}
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = retry.Pause(sending, stopGrace)
		cancel()
	})()
	return current.Send(sending, event)
}

// waitAfter has jitter, so that the events which failed together do not all come again together.
func (s *settings) waitAfter(tries int, err error) time.Duration {
	if refusal, ok := errors.AsType[*send.Refusal](err); ok && refusal.RetryAfter > 0 {
		return refusal.RetryAfter
	}
	wait := backoff.Doubled(s.MinBackoff, s.MaxBackoff, tries-1)
	return wait - rand.N(wait/4+1)
}
