package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// serverLimit is never reached. The limit is set on the account, since clients can read that one, and stop in time.
	serverLimit = math.MaxInt64 / 2
	// A folder that has taken fullShare of its limit gets a part more, which is the limit divided by rescueDivisor.
	// That is room for cancels and the cleaner, and too little for a scheduler to accept new actions.
	fullShare     = 0.97
	rescueDivisor = 8

	// limitPrefix is followed by the name of the node that announces its limit.
	limitPrefix = "unless.$broker.limit."
)

// findLimit needs the server to have counted what the folder holds.
func (b *Broker) findLimit(ctx context.Context, config Config, logger *slog.Logger) (int64, error) {
	stats, err := b.server.Jsz(nil)
	if err != nil {
		return 0, err
	}
	used := int64(stats.Store)
	limit := min(config.MaxBytes, serverLimit/2/clusterSize)
	if limit == 0 {
		free, err := freeBytes(config.Dir)
		if err != nil {
			return 0, fmt.Errorf("find the free disk space: %w", err)
		}
		limit = max((free+used)/4*3, 1)
	}
	if float64(used) > fullShare*float64(limit) {
		extra := limit / rescueDivisor
		logger.WarnContext(ctx, "the data folder is full, so its limit is raised until the next start, to let cancels and the cleaner work",
			"used_bytes", used, "limit_bytes", limit, "extra_bytes", extra)
		limit += extra
	}
	return limit, nil
}

func setLimit(srv *server.Server, limit int64) error {
	return srv.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxStore: limit, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1,
		MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}})
}

// sharedLimit holds a cluster to its smallest disk. Only a stream's leader refuses writes, so a follower's
// own limit would not keep its disk from filling.
type sharedLimit struct {
	broker *Broker
	own    int64
	logger *slog.Logger
	// heard has each node's limit by its subject. Only the subscription uses it.
	heard map[string]int64
}

func (b *Broker) shareLimit(own int64, logger *slog.Logger) (*sharedLimit, error) {
	s := &sharedLimit{broker: b, own: own, logger: logger, heard: map[string]int64{}}
	if err := s.apply(own); err != nil {
		return nil, err
	}
	_, err := b.conn.Subscribe(limitPrefix+"*", s.hear)
	return s, err
}

// apply multiplies, because an account's limit counts all copies.
func (s *sharedLimit) apply(limit int64) error { return setLimit(s.broker.server, clusterSize*limit) }

// announce is repeated, so it does not matter if one is lost.
func (s *sharedLimit) announce() {
	_ = s.broker.conn.Publish(limitPrefix+s.broker.node.name(), []byte(strconv.FormatInt(s.own, 10)))
}

func (s *sharedLimit) hear(announcement *nats.Msg) {
	limit, err := strconv.ParseInt(string(announcement.Data), 10, 64)
	if err != nil || limit <= 0 || limit == s.heard[announcement.Subject] {
		return
	}
	s.heard[announcement.Subject] = limit
	lowest := min(s.own, slices.Min(slices.Collect(maps.Values(s.heard))))
	if err := s.apply(lowest); err != nil {
		s.logger.Warn("the cluster's storage limit could not be set", "error", err)
	}
}
