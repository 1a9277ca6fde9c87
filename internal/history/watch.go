package history

import (
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/internal/eventlog"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/rules"
)

const (
	firstPoll   = time.Millisecond
	longestPoll = 2 * time.Second
)

// Watch calls done with a timeline's last record, at once and then after each
// change, until it returns true or an error. Changes in quick succession may be seen as one.
func Watch(ctx context.Context, log *eventlog.Store, kind, key string, done func(eventlog.Record) (bool, error)) error {
	// A plain subscriber hears of a write before the stream has judged or stored
	// it, and may miss one. So it only says when to look, at growing intervals.
	heard := clock.NewBell()
	if err := rules.Validate(kind, key, rules.Upkeep{}, log.Now()); err != nil {
		return err
	}
	sub, err := log.Conn().Subscribe(log.Locate(kind, key).Subject(), func(*nats.Msg) { heard.Ring() })
	if err != nil {
		return fmt.Errorf("unless: watch a timeline: %w", err)
	}
	defer func() { _ = sub.Unsubscribe() }()

	for doublings := 0; ; {
		record, err := log.Last(ctx, kind, key)
		if err != nil {
			return err
		}
		if finished, err := done(record); finished || err != nil {
			return err
		}
		select {
		case <-heard:
			doublings = 0
		case <-time.After(backoff.Doubled(firstPoll, longestPoll, doublings)):
			doublings += 2
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
