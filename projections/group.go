package projections

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/owner"
)

// GroupConfig describes a subscriber group. Give every member the same one.
type GroupConfig struct {
	// Name is 1 to 64 letters, digits, '_' or '-'. The group's place is kept
	// under it, and a new name starts from the oldest event in the log.
	Name string
	// Kinds and Types choose the events. An empty list lets all through.
	Kinds []string
	Types []action.EventType
	// Handle gets each event at least once, and a key's events in order. It is called
	// concurrently for different shards. After an error or a panic it gets the same event
	// again, for as long as it takes, while the rest of that shard waits. Its context ends after
	// a minute. A call that fails for that reason gets twice as long on the next try.
	Handle func(context.Context, *Event) error
	// HandleGap is told when the retention has removed records that the group had not read, as after
	// a long downtime. It is called like Handle, before the events that follow the gap.
	// If it is nil, Run returns an [eventstore.GapError] instead, and the next Run goes on after the gap.
	HandleGap func(context.Context, Gap) error
}

// Group is this process's member of a subscriber group. The members share the shards among them.
type Group struct {
	store  *eventstore.Store
	config GroupConfig
	logger *slog.Logger
	// serving has the *bookmark of each shard that this member holds.
	serving sync.Map
}

// NewGroup returns a member that is not yet running.
func NewGroup(store *eventstore.Store, config GroupConfig) (*Group, error) {
	switch {
	case store == nil:
		return nil, input.Refuse("store", "is nil")
	case config.Handle == nil:
		return nil, input.Refuse("Handle", "is nil")
	}
	if err := input.ValidateName("group name", config.Name); err != nil {
		return nil, err
	}
	for _, kind := range config.Kinds {
		if err := input.ValidateName("kind", kind); err != nil {
			return nil, err
		}
	}
	for _, eventType := range config.Types {
		if !slices.Contains(action.EventTypes(), eventType) {
			return nil, input.Refuse("event type", "%.64q is not one of %v", eventType, action.EventTypes())
		}
	}
	config.Kinds, config.Types = slices.Clone(config.Kinds), slices.Clone(config.Types)
	return &Group{store: store, config: config, logger: eventlog.Of(store).Namespace().Logger.With("group", config.Name)}, nil
}

// Run handles this member's share of the events until the context ends. Then it waits for
// Handle, saves the group's place, hands its share to the others, and returns nil.
// It waits out a broker that is away, and returns an error only if waiting cannot mend it,
// or to tell of a gap; see [GroupConfig.HandleGap].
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
	if err := mark.load(ctx); err != nil {
		return err
	}
	if mark.isNew() {
		if err := g.begin(ctx, mark); err != nil {
			return err
		}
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
			if err := g.begin(ctx, mark); err != nil {
				return err
			}
		case errors.Is(err, errOvertaken):
			if err := mark.load(ctx); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// begin puts the bookmark before the shard's oldest record.
func (g *Group) begin(ctx context.Context, mark *bookmark) error {
	start, err := history.Start(ctx, eventlog.Of(g.store), mark.shard)
	if err == nil {
		mark.set(eventstore.Position(start))
	}
	return err
}

func (g *Group) follow(ctx context.Context, mark *bookmark) error {
	defer mark.saveLast(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return mark.keepSaving(ctx) })
	tailing := history.WithTailOptions(ctx, history.TailOptions{
		OnHidden: func(after eventlog.Position) error {
			mark.set(eventstore.Position(after))
			return nil
		},
		OnGap: func(gap *history.GapError) error { return g.deliverGap(ctx, mark, gap) },
	})
	group.Go(func() error {
		return g.store.Tail(tailing, mark.shard, mark.get(), func(record eventstore.Record) error {
			for i, event := range record.Events {
				if !admits(g.config.Kinds, record.Kind) || !admits(g.config.Types, event.Type) {
					continue
				}
				if err := g.deliver(ctx, record, i); err != nil {
					return err
				}
			}
			mark.set(record.Position())
			return nil
		})
	})
	return group.Wait()
}

func admits[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

func (g *Group) deliver(ctx context.Context, record eventstore.Record, index int) error {
	handle := func(ctx context.Context) error { return g.config.Handle(ctx, newEvent(g.store, record, index)) }
	return keepTrying(ctx, handle, func(wait time.Duration, err error) {
		g.logger.WarnContext(ctx, "an event was not handled, and holds up its shard until it is",
			"kind", record.Kind, "key", record.Key, "type", record.Events[index].Type, "retry_in", wait, "error", err)
	})
}
