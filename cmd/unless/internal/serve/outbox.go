package serve

import (
	"context"

	"github.com/unless/unless/cmd/unless/internal/relay"
	"github.com/unless/unless/cmd/unless/internal/reload"
	"github.com/unless/unless/scheduler"
)

func (s *settings) loadOutbox(path string) (err error) {
	load := func(read reload.Read) (*relay.Address, error) { return relay.LoadAddress(path, read) }
	if s.outbox, err = reload.Add(s.reloader, "the outbox's URL", "", load); err != nil {
		return err
	}
	s.outbox.Check = func(_ context.Context, next *relay.Address) error { return s.outbox.Get().CheckNext(next) }
	return nil
}

// openRelay returns nil if the server has no outbox. It comes after the API, whose defaults the rows get, and
// before the scheduler runs, so that no overdue action starts ahead of its cancel.
func (s *settings) openRelay(ctx context.Context, of *scheduler.Scheduler) *relay.Relay {
	if s.outbox.Get() == nil {
		return nil
	}
	return relay.Open(ctx, of, s.outbox.Get)
}
