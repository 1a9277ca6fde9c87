package server

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/wire"
)

// subscriptions returns nil if the broker does not answer. The other stats are still worth having.
func (s *Server) subscriptions(ctx context.Context) []wire.SubscriptionStats {
	// A subscription's figures are those of all kinds together.
	if grantOf(ctx).Limited() {
		return nil
	}
	read, err := engine.Of(s.scheduler).Subscriptions.Stats(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		s.logger.WarnContext(ctx, "the stats lack the subscriptions, which could not be read", "error", err)
	}
	return read
}
