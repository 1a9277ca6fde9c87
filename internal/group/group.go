// Package group shares the log's shards among the members of a subscriber group, and keeps the group's place in each.
// What a member does with a record, and how it retries, is up to package projections or a subscription.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/owner"
)

// Config describes a group. Its functions return nil once they are done, or else the ended context's error.
type Config struct {
	// Name is a part of keys and subjects.
	Name string
	// FromNow makes a new group begin at the end of the log, and not at its oldest record.
	FromNow bool
	// SideBySide lets the keys of one shard pass each other. Each key's records still come one at a time.
	SideBySide bool
	// Wants says whether a record goes to Handle. It must be quick.
	Wants  func(eventstore.Record) bool
	Handle func(context.Context, eventstore.Record) error
	// HandleGap may be nil. A gap then ends Run, once for all shards.
	HandleGap func(context.Context, *history.GapError) error
}

// Group is this process's member of a group.
type Group struct {
	store  *eventstore.Store
	config Config
	logger *slog.Logger
	// serving has the *bookmark of each shard that this member holds.
	serving sync.Map
}

// New returns a member that is not yet running.
func New(store *eventstore.Store, config Config) *Group {
	return &Group{store: store, config: config, logger: eventlog.Of(store).Namespace().Logger.With("group", config.Name)}
}

// Run handles this member's share of the log until the context ends. Then it waits for
// Handle, saves the group's place, hands its share to the others, and returns nil.
func (g *Group) Run(ctx context.Context) error {
	err := g.run(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if gap, ok := errors.AsType[*eventstore.GapError](err); ok {
		err = g.passGaps(ctx, gap)
	}
	return fmt.Errorf("unless: group %q: %w", g.config.Name, err)
}

func (g *Group) run(ctx context.Context) error {
	ns := eventlog.Of(g.store).Namespace()
	bucket, conn, err := ns.Groups(ctx)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var member sync.WaitGroup
	member.Go(func() {
		fail(owner.Set{
			Bucket: bucket, Name: "lease." + g.config.Name, Count: g.store.Shards(),
			Conn: conn, Subject: ns.Subject("group", g.config.Name), Health: ns.Health,
		}.Compete(ctx, func(holding context.Context, shard int) {
			if err := g.serve(holding, newBookmark(bucket, g.config.Name, shard)); holding.Err() == nil {
				fail(err)
			}
		}))
	})
	// A member with no shard has nothing else that would notice.
	for retry.Pause(ctx, time.Second) == nil {
		if conn.IsClosed() {
			fail(nats.ErrConnectionClosed)
		}
	}
	member.Wait()
	return context.Cause(ctx)
}

// serve delivers a shard for as long as this member holds it.
func (g *Group) serve(ctx context.Context, mark *bookmark) error {
	if err := g.open(ctx, mark); err != nil {
		return err
	}
	g.serving.Store(mark.shard, mark)
	defer g.serving.CompareAndDelete(mark.shard, mark)
	for {
		err := g.follow(ctx, mark)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, eventstore.ErrAheadOfLog):
			g.logger.WarnContext(ctx, "delivering a shard from its start again", "shard", mark.shard, "cause", err)
			start, err := history.Start(ctx, eventlog.Of(g.store), mark.shard)
			if err != nil {
				return err
			}
			mark.set(eventstore.Position(start))
		case errors.Is(err, errOvertaken):
			if err := mark.load(ctx); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (g *Group) follow(ctx context.Context, mark *bookmark) error {
	defer mark.saveLast(ctx)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return mark.keepSaving(ctx) })
	ahead := newWindow(mark, tasks)
	pass := func(after eventlog.Position) error {
		ahead.pass(eventstore.Position(after))
		return nil
	}
	tailing := history.WithTailOptions(ctx, history.TailOptions{
		OnHidden: pass,
		OnSkip:   pass,
		OnGap: func(gap *history.GapError) error {
			if g.config.HandleGap == nil {
				return gap
			}
			if err := g.config.HandleGap(ctx, gap); err != nil {
				return err
			}
			return pass(gap.Next)
		},
	})
	tasks.Go(func() error {
		return g.store.Tail(tailing, mark.shard, mark.get(), func(record eventstore.Record) error {
			switch {
			case !g.config.Wants(record):
			case g.config.SideBySide:
				return ahead.start(ctx, record, g.config.Handle)
			default:
				if err := g.config.Handle(ctx, record); err != nil {
					return err
				}
			}
			ahead.pass(record.Position())
			return nil
		})
	})
	return tasks.Wait()
}
