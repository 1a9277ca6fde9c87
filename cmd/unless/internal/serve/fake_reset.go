package serve

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/internal/wire"
)

type resetOrder struct {
	start time.Time
	// done is closed once the new service answers.
	done chan struct{}
	// err then says why rows may be left.
	err error
}

// Reset implements [engine.Control].
func (c *fakeControl) Reset(ctx context.Context, request wire.ResetRequest) (result wire.ResetResult, err error) {
	f := c.server
	order := &resetOrder{start: cmp.Or(f.flags.fake.start, faketime.DefaultStart()), done: make(chan struct{})}
	if request.Start != nil {
		if order.start, err = parseFakeTime("start", *request.Start); err != nil {
			return result, err
		}
	}
	for resets := f.resets; ; {
		select {
		case resets <- order:
			resets = nil
		case <-order.done:
			return wire.ResetResult{Now: order.start}, order.err
		case <-f.stopped:
			return result, errors.New("the server has stopped, and its log says why")
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
}

// wipe removes all that a test has left. The streams of sources and targets stay, but lose their messages.
func (f *fakeServer) wipe(ctx context.Context) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	var names []string
	listed := f.conn.js.StreamNames(ctx)
	for name := range listed.Name() {
		names = append(names, name)
	}
	errs := []error{listed.Err(), os.RemoveAll(filepath.Join(f.flags.data, "index"))}
	for _, name := range names {
		errs = append(errs, wipeStream(ctx, f.conn.js, name))
	}
	return errors.Join(errs...)
}

func wipeStream(ctx context.Context, js jetstream.JetStream, name string) error {
	if strings.HasPrefix(strings.TrimPrefix(name, "KV_"), "UNLESS_") {
		return js.DeleteStream(ctx, name)
	}
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	return stream.Purge(ctx)
}
