package projections

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/group"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/input"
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
	// If it is nil, Run returns the same [eventstore.GapError] instead, and the next Run goes on after the gap.
	HandleGap func(context.Context, *eventstore.GapError) error
}

// Group is this process's member of a subscriber group. The members share the shards among them.
type Group struct {
	store  *eventstore.Store
	config GroupConfig
	logger *slog.Logger
	member *group.Group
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
	g := &Group{store: store, config: config, logger: eventlog.Of(store).Namespace().Logger.With("group", config.Name)}
	shared := group.Config{Name: config.Name, Wants: g.wants, Handle: g.deliverRecord}
	if config.HandleGap != nil {
		shared.HandleGap = g.deliverGap
	}
	g.member = group.New(store, shared)
	return g, nil
}

// Run handles this member's share of the events until the context ends. Then it waits for
// Handle, saves the group's place, hands its share to the others, and returns nil.
// It waits out a broker that is away, and returns an error only if waiting cannot mend it,
// or to tell of a gap; see [GroupConfig.HandleGap].
func (g *Group) Run(ctx context.Context) error { return g.member.Run(ctx) }

// Sync returns once the group has handled the events of every command that was answered
// before the call. It waits for the members' Run, for as long as the context lets it.
func (g *Group) Sync(ctx context.Context) error { return g.member.Sync(ctx) }

func (g *Group) wants(record eventstore.Record) bool { return admits(g.config.Kinds, record.Kind) }

func (g *Group) deliverRecord(ctx context.Context, record eventstore.Record) error {
	for i, event := range record.Events {
		if !admits(g.config.Types, event.Type) {
			continue
		}
		if err := g.deliver(ctx, record, i); err != nil {
			return err
		}
	}
	return nil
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

func (g *Group) deliverGap(ctx context.Context, gap *history.GapError) error {
	public := &eventstore.GapError{Shard: gap.Shard, First: gap.First, Last: gap.Last, Next: eventstore.Position(gap.Next)}
	handle := func(ctx context.Context) error { return g.config.HandleGap(ctx, public) }
	return keepTrying(ctx, handle, func(wait time.Duration, err error) {
		g.logger.WarnContext(ctx, "a gap was not handled, and holds up its shard until it is",
			"shard", gap.Shard, "retry_in", wait, "error", err)
	})
}
