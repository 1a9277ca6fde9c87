package history

import (
	"context"

	"github.com/unless/unless/internal/eventlog"
)

// TailOptions are for this module's own readers. They travel in the context, as the public Tail has no room for them.
type TailOptions struct {
	// OnSkip gets the position after each record that cannot be read.
	OnSkip func(eventlog.Position) error
	// OnHidden gets the position after each record that is for no reader. One that
	// saves it does not take the removal of such records for a gap.
	OnHidden func(eventlog.Position) error
	// OnGap gets each gap, even before the zero position. The tail goes on if it returns nil.
	OnGap func(*GapError) error
	// Frugal reads little ahead, for readers of which there may be many.
	Frugal bool
}

type tailOptionsKey struct{}

// WithTailOptions returns a context in which [Tail] has these options.
func WithTailOptions(ctx context.Context, options TailOptions) context.Context {
	return context.WithValue(ctx, tailOptionsKey{}, options)
}

func tailOptionsOf(ctx context.Context) TailOptions {
	options, _ := ctx.Value(tailOptionsKey{}).(TailOptions)
	return options
}

func tell(listener func(eventlog.Position) error, after eventlog.Position) error {
	if listener == nil {
		return nil
	}
	return listener(after)
}
