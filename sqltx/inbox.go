package sqltx

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

const (
	defaultInboxRetention = 30 * 24 * time.Hour
	defaultPruneInterval  = 10 * time.Minute
	// pruneBatch keeps each delete short, since SQLite has one writer at a time.
	pruneBatch = 1000
	// maxInboxKeyBytes holds any business key, and fits in a PostgreSQL index.
	maxInboxKeyBytes = 2048
)

// InboxConfig describes an inbox. Its zero value is ready for use.
type InboxConfig struct {
	// Retention is how long a key is remembered. A delivery after that takes effect
	// again. The default is 30 days, or the namespace's retention if that is longer.
	Retention time.Duration
	// PruneInterval is how often [Inbox.Run] prunes. The default is 10 minutes.
	PruneInterval time.Duration
	// Logger hears of a prune that fails. The default is the scheduler's.
	Logger *slog.Logger
}

// Inbox records a key in the same transaction as the effect that it names, so
// that the effect happens exactly once. It is safe for concurrent use, in any number of processes.
type Inbox[Tx any] struct {
	scheduler *scheduler.Scheduler
	db        driver.Driver[Tx]
	config    InboxConfig
}

// NewInbox opens the inbox of the scheduler's namespace, and makes the table unless_inbox if it is new.
// A table that is there is used if it matches the [Schema].
func NewInbox[Tx any](ctx context.Context, s *scheduler.Scheduler, database Database[Tx], config InboxConfig) (*Inbox[Tx], error) {
	switch {
	case config.Retention < 0:
		return nil, input.Refuse("retention", "must not be negative")
	case config.PruneInterval < 0:
		return nil, input.Refuse("prune interval", "must not be negative")
	}
	db, err := open(ctx, s, database, inboxTable())
	if err != nil {
		return nil, err
	}
	config.PruneInterval = cmp.Or(config.PruneInterval, defaultPruneInterval)
	config.Logger = loggerFor(s, config.Logger)
	return &Inbox[Tx]{scheduler: s, db: db, config: config}, nil
}

// Handler returns a handler that runs effect through [Inbox.Once], under the
// job's business key. It also serves as an undo, which has a key of its own.
// If inbox or effect is nil, so is the handler, which [scheduler.Kind.Handle] refuses.
func Handler[T, Tx any](inbox *Inbox[Tx], effect func(ctx context.Context, tx Tx, job *scheduler.Job[T]) error) scheduler.Handler[T] {
	if inbox == nil || effect == nil {
		return nil
	}
	return func(ctx context.Context, job *scheduler.Job[T]) error {
		_, err := inbox.Once(ctx, job.BusinessKey(), func(ctx context.Context, tx Tx) error { return effect(ctx, tx, job) })
		return err
	}
}

// Once runs effect and records the key (1 to 2,048 bytes) in one transaction,
// unless the key is recorded already. It reports whether this call took effect.
// A call that overlaps another with the same key waits for its end.
//
// If effect fails or panics, the transaction is rolled back and the key stays
// free. Effect must not commit or roll back. After any error it is safe to call again.
func (i *Inbox[Tx]) Once(ctx context.Context, key string, effect func(ctx context.Context, tx Tx) error) (first bool, err error) {
	if effect == nil {
		return false, input.Refuse("effect", "is nil")
	}
	var failure error
	err = i.db.Transact(ctx, func(tx Tx) error {
		first, failure = i.Record(ctx, tx, key)
		if first {
			failure = effect(ctx, tx)
		}
		return failure
	})
	if err = cmp.Or(failure, describe("run the inbox's transaction", err)); err != nil {
		return false, err
	}
	return first, nil
}

// Record is [Inbox.Once] for a transaction that the caller begins and ends. It
// records the key in tx, and reports whether it is new. Do the work only if it is.
func (i *Inbox[Tx]) Record(ctx context.Context, tx Tx, key string) (first bool, err error) {
	conn := i.db.In(tx)
	switch {
	case conn == nil:
		return false, input.Refuse("transaction", "is nil")
	case key == "" || len(key) > maxInboxKeyBytes:
		return false, input.Refuse("key", "must be 1 to %d bytes long, not %d", maxInboxKeyBytes, len(key))
	}
	added, err := conn.Exec(ctx, `INSERT INTO unless_inbox (namespace, business_key, done_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		i.scheduler.Namespace(), []byte(key), i.scheduler.Now().UnixMicro())
	return err == nil && added == 1, describe("record the key in the inbox", err)
}

// Prune deletes the keys that are older than the retention, and returns how many.
func (i *Inbox[Tx]) Prune(ctx context.Context) (pruned int64, err error) {
	retention := cmp.Or(i.config.Retention, max(defaultInboxRetention, i.scheduler.Store().Retention()))
	horizon := i.scheduler.Now().Add(-retention).UnixMicro()
	for deleted := int64(pruneBatch); deleted == pruneBatch; pruned += deleted {
		deleted, err = i.db.Exec(ctx, `
			DELETE FROM unless_inbox WHERE namespace = $1 AND done_at < $2 AND business_key IN (
				SELECT business_key FROM unless_inbox WHERE namespace = $1 AND done_at < $2 LIMIT $3)`,
			i.scheduler.Namespace(), horizon, pruneBatch)
		if err != nil {
			return pruned, describe("prune the inbox", err)
		}
	}
	return pruned, nil
}

// Run prunes at once and then at each interval, until the context ends. It logs
// a failure and carries on. The inbox works without it, but then only grows.
func (i *Inbox[Tx]) Run(ctx context.Context) error {
	for {
		if _, err := i.Prune(ctx); err != nil && ctx.Err() == nil {
			i.config.Logger.WarnContext(ctx, "the inbox could not be pruned", "error", err)
		}
		if retry.Pause(ctx, i.config.PruneInterval) != nil {
			return nil
		}
	}
}
