package relay

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/wire"
)

const (
	// watchEvery is how often the table is counted for health, whether or not anyone asks.
	watchEvery = 5 * time.Second
	// unrelayedAfter is how long a row of another namespace may lie untouched before no one seems to relay it.
	unrelayedAfter = time.Minute
	// maxOtherNamespaces bounds those that are named.
	maxOtherNamespaces = 10
)

// Backlog counts the rows of the kinds, or with nil those of every kind and of the other namespaces too.
func (r *Relay) Backlog(ctx context.Context, kinds []string) (wire.OutboxStats, error) {
	if _, err := r.opened(); err != nil {
		return wire.OutboxStats{}, err
	}
	stats, err := r.count(ctx, kinds)
	if kinds != nil {
		return stats, err
	}
	if err == nil {
		stats.Unrelayed, err = r.countUnrelayed(ctx)
	}
	r.reportDatabase(ctx, err)
	if err == nil {
		r.engine.Namespace.Health.Report(ctx, health.Outbox, "the outbox", parkedTrouble(stats))
		r.engine.Namespace.Health.Report(ctx, health.Outbox, "other namespaces", r.unrelayedTrouble(stats.Unrelayed))
	}
	return stats, err
}

func (r *Relay) count(ctx context.Context, kinds []string) (stats wire.OutboxStats, err error) {
	now := r.scheduler.Now()
	var oldest int64
	// A parked command may not be JSON, so one that does not plainly say that it is a schedule counts as a cancel.
	err = r.db.QueryRowContext(ctx, `
		SELECT COUNT(*) FILTER (WHERE NOT parked),
			COUNT(*) FILTER (WHERE NOT parked AND attempts > 0),
			COUNT(*) FILTER (WHERE parked),
			COUNT(*) FILTER (WHERE parked AND command !~ '"operation"\s*:\s*"schedule"'),
			GREATEST(LEAST(MIN(written_at) FILTER (WHERE NOT parked), $3), 0)
		FROM unless_outbox WHERE namespace = $1 AND ($2::text[] IS NULL OR kind = ANY ($2))`,
		r.scheduler.Namespace(), kinds, now.UnixMicro(),
	).Scan(&stats.Waiting, &stats.Retrying, &stats.Parked, &stats.ParkedCancels, &oldest)
	if err != nil {
		return wire.OutboxStats{}, fmt.Errorf("count the outbox: %w", err)
	}
	stats.OldestAge = wire.Duration(now.Sub(time.UnixMicro(oldest)))
	return stats, nil
}

// countUnrelayed finds the rows that no relay has touched. Namespaces may share the table, so new rows prove nothing.
func (r *Relay) countUnrelayed(ctx context.Context) (found []wire.UnrelayedRows, err error) {
	rows, err := r.db.QueryContext(ctx, `
		SELECT left(namespace, 64), COUNT(*) FROM unless_outbox
		WHERE namespace <> $1 AND attempts = 0 AND written_at < $2
		GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT $3`,
		r.scheduler.Namespace(), r.scheduler.Now().Add(-unrelayedAfter).UnixMicro(), maxOtherNamespaces)
	if err != nil {
		return nil, fmt.Errorf("count the outbox: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var other wire.UnrelayedRows
		if err := rows.Scan(&other.Namespace, &other.Rows); err != nil {
			return nil, fmt.Errorf("count the outbox: %w", err)
		}
		found = append(found, other)
	}
	return found, rows.Err()
}

func parkedTrouble(stats wire.OutboxStats) error {
	switch {
	case stats.ParkedCancels > 0:
		return fmt.Errorf("it has %s, with %d to cancel, skip or erase, so an action may run that should not",
			phrase.Count(stats.Parked, "parked row"), stats.ParkedCancels)
	case stats.Parked > 0:
		return fmt.Errorf("it has %s, for which nothing was scheduled", phrase.Count(stats.Parked, "parked row"))
	}
	return nil
}

func (r *Relay) unrelayedTrouble(others []wire.UnrelayedRows) error {
	if len(others) == 0 {
		return nil
	}
	var counts []string
	for _, other := range others {
		counts = append(counts, fmt.Sprintf("%s of %q", phrase.Count(other.Rows, "row"), other.Namespace))
	}
	return fmt.Errorf("nothing has relayed %s for over a minute, and this server serves only %q",
		strings.Join(counts, ", "), r.scheduler.Namespace())
}

// watch keeps health and the metrics up to date.
func (r *Relay) watch(ctx context.Context) error {
	gauges, err := r.observe()
	if err != nil {
		r.engine.Namespace.Logger.WarnContext(ctx, "the metrics will lack the outbox", "error", err)
	} else {
		defer func() { _ = gauges.Unregister() }()
	}
	for {
		counting, cancel := context.WithTimeout(ctx, patience)
		_, err := r.Backlog(counting, nil)
		cancel()
		r.reportDatabase(ctx, err) // Backlog cannot tell a database that hangs from a caller that has left.
		if retry.Pause(ctx, watchEvery) != nil {
			return nil
		}
	}
}
