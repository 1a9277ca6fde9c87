package serve

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/scheduler"
)

// restore fills the namespace from --restore, if that is given.
func (f Flags) restore(ctx context.Context, js jetstream.JetStream) error {
	if f.restorePath == "" {
		return nil
	}
	_, err := scheduler.Restore(ctx, js, f.restorePath, f.scheduler)
	if errors.Is(err, broker.ErrHasData) {
		return exit.WithHint(err, "Nothing was changed. To keep that data, leave out --restore. "+
			"To use the backup, give a new --data folder, or a broker that lacks the namespace.")
	}
	return err
}

// newScheduler waits for another process's restore however long that takes, since this one's broker may be a node that it needs.
func newScheduler(ctx context.Context, js jetstream.JetStream, config scheduler.Config) (*scheduler.Scheduler, error) {
	for {
		s, err := scheduler.New(ctx, js, config)
		if !errors.Is(err, broker.ErrRestoring) || ctx.Err() != nil {
			return s, err
		}
	}
}
