package scheduler

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
)

// Selector chooses actions and series across keys. It needs exactly one of Tag and Tenant.
type Selector struct {
	// Tag and Tenant are as given to [Tags] and [Tenant].
	Tag, Tenant string
	// Kind, unless it is empty, lets only that kind through.
	Kind string
}

func (s Selector) tags() action.Tags {
	if s.Tag == "" {
		return action.Tags{}
	}
	return action.NewTags(s.Tag)
}

// Operation is a cancel-all or an erase-all, as it stood at some moment.
type Operation struct {
	// ID is the same for the same selector, flags and stamp.
	ID string
	// IssuedAt is its stamp.
	IssuedAt time.Time
	// Done says that all it covers has had its answer, apart from schedules that arrive later.
	Done bool
	// Outcomes counts the answers so far: those for actions in a cancel-all, and those for keys in an erase-all.
	Outcomes map[action.Outcome]int
}

// CancelAll cancels the matching actions and series that were issued at or before its stamp, and no others of their keys. Each gets the
// answer that [Kind.Cancel] would give. For the retention, a covered schedule that arrives later never starts. [ID] and [Seal] are refused.
//
// It returns once the operation is durable, which then finishes even if the caller dies. It is not atomic across keys.
// Use [Scheduler.AwaitOperation] for the answers.
func (s *Scheduler) CancelAll(ctx context.Context, selector Selector, options ...CancelOption) (Operation, error) {
	return s.executeAll(ctx, selector, command.With(command.Command{Operation: command.CancelAll}, options))
}

// EraseAll erases every key that has a matching action or series which was issued at or before its stamp, even a forgotten one. The key
// goes whole, with its other actions. What is running is stopped, and the operation is done only after those handlers and their undos.
//
// Like [Scheduler.CancelAll], it returns once it is durable, and covers schedules that arrive later.
func (s *Scheduler) EraseAll(ctx context.Context, selector Selector, options ...StampOption) (Operation, error) {
	return s.executeAll(ctx, selector, command.With(command.Command{Operation: command.EraseAll}, options))
}

func (s *Scheduler) executeAll(ctx context.Context, selector Selector, c command.Command) (Operation, error) {
	c.Kind, c.Tenant, c.Tags = selector.Kind, selector.Tenant, selector.tags()
	op, err := s.engine().ExecuteAll(ctx, c)
	return Operation(op), publicError(err)
}

// Operation returns an operation as it stands, or [ErrNotFound] if it is not on record.
func (s *Scheduler) Operation(ctx context.Context, id string) (Operation, error) {
	op, err := s.engine().Operation(ctx, id)
	return Operation(op), err
}

// AwaitOperation returns an operation once it is done. It does the work itself if no other process does, so it needs only the broker.
// It waits for as long as the context lets it, and then returns the operation as it last stood, beside the error.
func (s *Scheduler) AwaitOperation(ctx context.Context, id string) (Operation, error) {
	op, err := s.engine().AwaitOperation(ctx, id)
	return Operation(op), err
}
