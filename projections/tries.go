package projections

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker/retry"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 30 * time.Second
	// firstTimeout frees a shard from a request that hangs. It doubles, so that work which is only slow still gets done.
	firstTimeout   = time.Minute
	longestTimeout = 24 * time.Hour
)

// keepTrying returns nil once the user's function has, or else the context's error.
func keepTrying(ctx context.Context, handle func(context.Context) error, failed func(wait time.Duration, err error)) error {
	timeout := firstTimeout
	for failures := 0; ctx.Err() == nil; failures++ {
		trying, cancel := context.WithTimeout(ctx, timeout)
		err := recovering(trying, handle)
		timedOut := trying.Err() != nil
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case timedOut:
			err = fmt.Errorf("it took longer than %s: %w", timeout, err)
			timeout = min(2*timeout, longestTimeout)
		}
		wait := backoff.Doubled(firstRetry, longestRetry, failures)
		failed(wait, err)
		_ = retry.Pause(ctx, wait)
	}
	return ctx.Err()
}

func recovering(ctx context.Context, handle func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return handle(ctx)
}
