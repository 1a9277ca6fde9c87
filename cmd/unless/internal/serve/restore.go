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
