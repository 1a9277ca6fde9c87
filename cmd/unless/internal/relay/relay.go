// Package relay lets `unless serve` relay an outbox in PostgreSQL, prune its inbox, and show what is left in it.
package relay

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const (
	// patience bounds one try at opening a table, and so how long a database that hangs delays the server's start.
	patience = 5 * time.Second
	// reopenEvery is how often a table that could not be opened is tried again.
	reopenEvery = time.Second
)

// The parts that health names.
const (
	databasePart = "the outbox's database"
	inboxPart    = "the inbox"
)

var errNotOpen = errors.New("its table has not been opened yet")

// Relay is the outbox and the inbox of one namespace. It is safe for concurrent use.
type Relay struct {
	scheduler *scheduler.Scheduler
	engine    *engine.Engine
	db        *sql.DB
	// outbox is nil until its table has been opened, and whyNotOpen then has the latest cause.
	outbox     atomic.Pointer[sqltx.Outbox[*sql.Tx]]
	whyNotOpen atomic.Pointer[error]
	inbox      *sqltx.Inbox[*sql.Tx]
	// endHold ends the wait of all starts for the table to be opened.
	endHold func()
}

// Open makes the tables if they are missing. It must be called before the scheduler runs, which from then on starts
// no action until the outbox has caught up. If the database is away, [Relay.Run] keeps trying.
func Open(ctx context.Context, s *scheduler.Scheduler, latest func() *Address) *Relay {
	r := &Relay{scheduler: s, engine: engine.Of(s), db: openPool(latest)}
	r.endHold = r.engine.CatchUp.Add(catchup.Source{
		Name:    "the outbox",
		Covers:  func(string) bool { return true },
		CatchUp: func(context.Context) error { return errNotOpen },
	})
	if r.openOutbox(ctx) {
		r.openInbox(ctx)
	}
	r.engine.ShowOutbox(r)
	return r
}

// openOutbox reports whether it is open.
func (r *Relay) openOutbox(ctx context.Context) bool {
	if r.outbox.Load() != nil {
		return true
	}
	opening, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	outbox, err := sqltx.NewOutbox(opening, r.scheduler, sqltx.Postgres(r.db), sqltx.OutboxConfig{})
	r.reportDatabase(ctx, err)
	if err != nil {
		r.whyNotOpen.Store(&err)
		return false
	}
	// The outbox now holds starts by itself. This source only lets fake time wait for its rows.
	r.engine.CatchUp.Add(catchup.Source{
		Name:          "the outbox",
		Covers:        func(string) bool { return false },
		CatchUp:       outbox.Sync,
		ReadsByItself: true,
	})
	r.outbox.Store(outbox)
	r.endHold()
	return true
}

// opened returns the outbox, or why there is none yet.
func (r *Relay) opened() (*sqltx.Outbox[*sql.Tx], error) {
	if outbox := r.outbox.Load(); outbox != nil {
		return outbox, nil
	}
	return nil, *r.whyNotOpen.Load()
}

// openInbox reports whether it is open. The outbox works without it.
func (r *Relay) openInbox(ctx context.Context) bool {
	if r.inbox != nil {
		return true
	}
	opening, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	inbox, err := sqltx.NewInbox(opening, r.scheduler, sqltx.Postgres(r.db), sqltx.InboxConfig{})
	if ctx.Err() == nil {
		r.engine.Namespace.Health.Report(ctx, health.Outbox, inboxPart, err)
	}
	r.inbox = inbox
	return err == nil
}

func (r *Relay) reportDatabase(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		err = fmt.Errorf("no action starts until it can be read: %w", err)
	}
	r.engine.Namespace.Health.Report(ctx, health.Source, databasePart, err)
}

// Run relays and prunes until the context ends. It returns an error only if the broker's connection is closed for good.
func (r *Relay) Run(ctx context.Context) error {
	for !r.openOutbox(ctx) {
		if retry.Pause(ctx, reopenEvery) != nil {
			return nil
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.outbox.Load().Run(ctx) })
	group.Go(func() error { return r.watch(ctx) })
	group.Go(func() error {
		for !r.openInbox(ctx) {
			if retry.Pause(ctx, watchEvery) != nil {
				return nil
			}
		}
		return r.inbox.Run(ctx)
	})
	return group.Wait()
}

// Close closes the connections. Call it once the scheduler has stopped, as starts do not wait for a closed outbox.
func (r *Relay) Close() error { return r.db.Close() }
