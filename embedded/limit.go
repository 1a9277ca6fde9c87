package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"math"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// serverLimit is never reached. The limit is set on the account, since clients can read that one, and stop in time.
	serverLimit = math.MaxInt64 / 2
	// A folder that has taken fullShare of its limit gets a part more, which is the limit divided by rescueDivisor.
	// That is room for cancels and the cleaner, and too little for a scheduler to accept new actions.
	fullShare     = 0.97
	rescueDivisor = 8
)

// limitStorage sets the limit once the broker has counted what the folder holds.
func (b *Broker) limitStorage(ctx context.Context, config Config, logger *slog.Logger) error {
	account := b.server.GlobalAccount()
	used := int64(account.JetStreamUsage().Store)
	limit := min(config.MaxBytes, serverLimit/2)
	if limit == 0 {
		free, err := freeBytes(config.Dir)
		if err != nil {
			return fmt.Errorf("find the free disk space: %w", err)
		}
		limit = max((free+used)/4*3, 1)
	}
	if float64(used) > fullShare*float64(limit) {
		extra := limit / rescueDivisor
		logger.WarnContext(ctx, "the data folder is full, so its limit is raised until the next start, to let cancels and the cleaner work",
			"used_bytes", used, "limit_bytes", limit, "extra_bytes", extra)
		limit += extra
	}
	return account.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxStore: limit, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1,
		MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}})
}
