package subscriptions

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker/retry"
)

// Settle is for tests on fake time. It returns once each subscription has sent all events, or waits to try one again.
// It reports whether there is any subscription.
func (s *Set) Settle(ctx context.Context) (hasAny bool, err error) {
	all := s.all()
	for _, sub := range all {
		if err := sub.settle(ctx); err != nil {
			return true, err
		}
	}
	return len(all) > 0, nil
}

func (s *subscription) settle(ctx context.Context) error {
	syncing, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		for s.retrying.Load() == 0 {
			if retry.Pause(syncing, time.Millisecond) != nil {
				return
			}
		}
		stop()
	})
	err := s.group.Sync(syncing)
	if syncing.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// awaitRetry waits by both clocks, so that an event is also tried again when fake time moves.
func (s *subscription) awaitRetry(ctx context.Context, current *settings, wait time.Duration) error {
	over := make(chan struct{})
	s.retrying.Add(1)
	end := sync.OnceFunc(func() {
		s.retrying.Add(-1)
		close(over)
	})
	defer end()
	defer s.log.Clock().At(s.log.Now().Add(wait), end)()
	defer time.AfterFunc(wait, end).Stop()
	select {
	case <-over:
	case <-current.replaced:
	case <-ctx.Done():
	}
	return ctx.Err()
}
