package broker

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// PauseKey is the key of a kind's pause in the control bucket. The kind is paused while its value is not empty.
func PauseKey(kind string) string { return "pause." + kind }

// Paused reads whether a kind is paused. It asks the leader, since a replica that lags could let an action start after a pause.
func (s *Namespace) Paused(ctx context.Context, kind string) (bool, error) {
	subject := "$KV." + s.StreamName("CONTROL") + "." + PauseKey(kind)
	msg, err := Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.control.GetLastMsgForSubject(ctx, subject)
	})
	return msg != nil && len(msg.Data) > 0, err
}

// PausedKinds reads the pauses of all kinds at once.
func (s *Namespace) PausedKinds(ctx context.Context) (map[string]bool, error) {
	watcher, err := s.handles.Control.Watch(ctx, PauseKey(">"), jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = watcher.Stop()
		// The client's goroutine ends only once all that it has to deliver is taken.
		for range watcher.Updates() {
			continue
		}
	}()
	paused := map[string]bool{}
	for {
		select {
		case entry, open := <-watcher.Updates():
			switch {
			case !open:
				return nil, errors.New("the list of pauses was cut short")
			case entry == nil:
				return paused, nil
			case len(entry.Value()) > 0:
				paused[strings.TrimPrefix(entry.Key(), PauseKey(""))] = true
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
