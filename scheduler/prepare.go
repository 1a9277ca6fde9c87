package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/telemetry"
)

// Namespace returns the name of the scheduler's namespace.
func (s *Scheduler) Namespace() string { return s.space.Name }

// Scheduler returns the scheduler that the kind was defined on.
func (k *Kind[T]) Scheduler() *Scheduler { return k.scheduler }

// PrepareSchedule returns the checked command that [Kind.Schedule] would give
// now, without touching the broker. It is for an outbox, which sends it later.
func (k *Kind[T]) PrepareSchedule(ctx context.Context, key string, payload T, when action.When, options ...ScheduleOption) (action.Schedule, error) {
	return k.prepareSchedule(ctx, key, payload, when, options, k.scheduler.Now())
}

// PrepareCancel is to [Kind.Cancel] what [Kind.PrepareSchedule] is to [Kind.Schedule].
func (k *Kind[T]) PrepareCancel(key string, options ...CancelOption) (action.Cancel, error) {
	now := k.scheduler.Now()
	command, err := prepareCancel(options, now)
	return command, cmp.Or(err, action.Validate(k.name, key, command, now))
}

func (k *Kind[T]) prepareSchedule(ctx context.Context, key string, payload T, when action.When, options []ScheduleOption, now time.Time) (action.Schedule, error) {
	r, err := with(k.defaults, options)
	if err != nil {
		return action.Schedule{}, err
	}
	command := action.Schedule{
		ID: r.id, GeneratedID: !r.hasID, IssuedAt: r.stamp(now), Unstamped: !r.stamped,
		When: when, Mode: r.mode, Grace: r.grace, StartWithin: r.startWithin,
	}
	command.TraceParent, command.TraceState = telemetry.TraceContext(ctx)
	if command.Payload, err = encodePayload(payload); err != nil {
		return action.Schedule{}, err
	}
	if command.GeneratedID {
		id, err := uuid.NewV7()
		if err != nil {
			return action.Schedule{}, fmt.Errorf("unless: make an id: %w", err)
		}
		command.ID = id.String()
	}
	return command, action.Validate(k.name, key, command, now)
}

func prepareCancel(options []CancelOption, now time.Time) (action.Cancel, error) {
	r, err := with(request{}, options)
	return action.Cancel{ID: r.id, IssuedAt: r.stamp(now), Unstamped: !r.stamped, Force: r.force, Seal: r.seal, Reason: r.reason}, err
}
