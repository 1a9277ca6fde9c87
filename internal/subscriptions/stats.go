package subscriptions

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/internal/wire"
)

const (
	// watchEvery is how often the stats are read for the health and the gauges, if no one asks for them.
	watchEvery = 5 * time.Second
	// troubleLasts ends the report of a subscription that was removed during a reading.
	troubleLasts = 6 * watchEvery
	// triesToTrouble is how often one event must fail for that to be a trouble.
	triesToTrouble = 3
	// gapLasts is how long a gap is a trouble. The stats go on showing its time.
	gapLasts = time.Hour
	// readAtOnce bounds the subscriptions whose stats are read at a time.
	readAtOnce = 8
)

// Stats reads each subscription's figures from the broker, and brings the health and the gauges up to date.
func (s *Set) Stats(ctx context.Context) ([]wire.SubscriptionStats, error) {
	all := s.all()
	stats := make([]wire.SubscriptionStats, len(all))
	var reading errgroup.Group
	reading.SetLimit(readAtOnce)
	for i, sub := range all {
		reading.Go(func() (err error) {
			stats[i], err = sub.stats(ctx)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, fmt.Errorf("unless: read the stats of the subscriptions: %w", err)
	}
	log := eventlog.Of(s.store)
	lags := make([]telemetry.SubscriptionLag, len(stats))
	for i, read := range stats {
		lags[i] = telemetry.SubscriptionLag{Name: read.Name, Unread: read.Unread, Age: time.Duration(read.Lag)}
		log.Namespace().Health.ReportFor(ctx, troubleLasts, health.Subscription, read.Name, troubleOf(read, log.Now()))
	}
	s.lags.Store(&lags)
	return stats, nil
}

func (s *subscription) stats(ctx context.Context) (wire.SubscriptionStats, error) {
	var gap gapNote
	if err := s.loadNote(ctx, s.gapKey(), &gap); err != nil {
		return wire.SubscriptionStats{}, err
	}
	stats := wire.SubscriptionStats{Name: s.name, GapAt: gap.At}
	for shard := range s.store.Shards() {
		lag, err := s.group.Lag(ctx, shard)
		if err != nil {
			return stats, err
		}
		if lag.End == lag.Reached {
			continue
		}
		stats.Unread += lag.End - lag.Reached
		stats.Lag = max(stats.Lag, wire.Duration(lag.Age))
		var note failureNote
		if err := s.loadNote(ctx, s.failureKey(shard), &note); err != nil {
			return stats, err
		}
		unsent := lag.Reached < note.Seq && note.Seq <= lag.End
		if unsent && (stats.Failing == nil || note.At.Before(stats.Failing.At)) {
			stats.Failing = &note.FailingEvent
		}
	}
	return stats, nil
}

func troubleOf(stats wire.SubscriptionStats, now time.Time) error {
	if failing := stats.Failing; failing != nil && failing.Tries >= triesToTrouble {
		return fmt.Errorf("the event %s, a %s of %s, has failed %d times: %s; if the target will never take it, "+
			"add its id to skip", failing.ID, failing.Type, failing.Kind, failing.Tries, failing.Error)
	}
	if now.Sub(stats.GapAt) < gapLasts {
		return fmt.Errorf("at %s it found that the retention had removed records which it had not passed, "+
			"so the target may lack events", stats.GapAt.Format(time.RFC3339))
	}
	return nil
}

func (s *Set) watch(ctx context.Context) {
	gauges, err := s.telemetry.ObserveSubscriptions(func() []telemetry.SubscriptionLag { return *s.lags.Load() })
	if err != nil {
		eventlog.Of(s.store).Namespace().Logger.WarnContext(ctx, "the metrics will lack the subscriptions", "error", err)
	} else {
		defer func() { _ = gauges.Unregister() }()
	}
	for ctx.Err() == nil {
		brief, cancel := context.WithTimeout(ctx, 2*watchEvery)
		if _, err := s.Stats(brief); err != nil {
			// An old figure would read as good news. The health tells of a broker that is away.
			s.lags.Store(new([]telemetry.SubscriptionLag))
		}
		cancel()
		_ = retry.Pause(ctx, watchEvery)
	}
}
