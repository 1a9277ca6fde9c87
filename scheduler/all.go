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
	// Kind limits the selection to one kind. Empty means all kinds.
	Kind string
}

func (s Selector) tags() action.Tags {
	if s.Tag == "" {
		return action.Tags{}
	}
	return action.NewTags(s.Tag)
}

// Operation is a [Scheduler.CancelAll] or a [Scheduler.EraseAll], as it stood at some moment.
type Operation struct {
	// ID names the operation. A repeat with the same selector, options and stamp has the same id.
	ID string
	// IssuedAt is its stamp.
	IssuedAt time.Time
	// Done says that everything it covers has been answered, apart from schedules that arrive later.
	Done bool
	// Outcomes counts the answers so far: one for each action in a cancel-all, and one for each key in an erase-all.
	// A cancel-all counts what had run and ended as [action.AlreadyEnded].
	// An erase-all also counts as [action.Spared] each live or parked action that it has left on those keys.
	Outcomes map[action.Outcome]int
}

// CancelAll cancels the matching actions and series that were issued at or before its stamp. It leaves the
// other actions of their keys alone. Each gets the answer that [Kind.Cancel] would give. It is remembered
// for the retention, so a covered schedule that arrives later never starts. [ID] and [Seal] are refused.
//
// It returns once the operation is durable. The operation then finishes even if the caller
// dies. It is not atomic across keys. Use [Scheduler.AwaitOperation] for the answers.
func (s *Scheduler) CancelAll(ctx context.Context, selector Selector, options ...CancelOption) (Operation, error) {
	return s.executeAll(ctx, selector, command.With(command.Command{Operation: command.CancelAll}, options))
}

// EraseAll erases the matching actions and series that were issued at or before its stamp, with the history of their keys.
// That includes an action that is past its retention but still in the log. The other live and parked actions of those keys
// are kept. Matching handlers are stopped, and the operation is done only after they and their undos have ended.
//
// Like [Scheduler.CancelAll], it returns once it is durable, and covers schedules that arrive later.
func (s *Scheduler) EraseAll(ctx context.Context, selector Selector, options ...StampOption) (Operation, error) {
	return s.executeAll(ctx, selector, command.With(command.Command{Operation: command.EraseAll}, options))
}

func (s *Scheduler) executeAll(ctx context.Context, selector Selector, c command.Command) (Operation, error) {
	op, err := s.engine().ExecuteAll(ctx, c.Selecting(selector.Kind, selector.Tag, selector.Tenant))
	return Operation(op), publicError(err)
}

// Operation returns an operation as it stands, or [ErrNotFound] if it is not on record.
func (s *Scheduler) Operation(ctx context.Context, id string) (Operation, error) {
	op, err := s.engine().Operation(ctx, id)
	return Operation(op), err
}

// AwaitOperation returns an operation once it is done. It does the work itself if no
// other process does, so it needs only the broker. It waits for as long as the
// context lets it, and then returns both the operation's latest state and the error.
func (s *Scheduler) AwaitOperation(ctx context.Context, id string) (Operation, error) {
	op, err := s.engine().AwaitOperation(ctx, id)
	return Operation(op), err
}
