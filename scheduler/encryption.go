package scheduler

import (
	"context"

	"github.com/unless/unless/internal/engine"
)

// RequireEncryption says whether a process with no [Config.Codec] is refused when it would store a payload
// or progress in the namespace. That is so from the first encrypted payload on, unless it has been turned off here.
// It stays as it is set, whatever is stored later. Other processes take it up within seconds.
func (s *Scheduler) RequireEncryption(ctx context.Context, required bool) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return describe("set whether encryption is required", s.engine().RequireEncryption(ctx, required))
}
