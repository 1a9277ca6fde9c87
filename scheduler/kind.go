package scheduler

import (
	"context"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Kind is a named type of action, whose payload is a T stored as JSON. With
// [encoding/json.RawMessage] for T, payloads are handed over byte for byte.
type Kind[T any] struct {
	scheduler *Scheduler
	name      string
	scheduleDefaults
}

// scheduleDefaults is an alias, so that the embedded field is not exported.
type scheduleDefaults = command.Defaults

// Define returns the kind with this name: 1 to 64 letters, digits, '_' or '-'.
// The name is stored with every action, so keep it for good. Define touches
// neither the broker nor the scheduler, and may be called any number of times.
//
// It refuses a T that is or has a struct with only unexported fields, as JSON would store nothing of that.
func Define[T any](s *Scheduler, name string, defaults ...KindOption) (*Kind[T], error) {
	if s == nil {
		return nil, input.Refuse("scheduler", "is nil")
	}
	if err := command.CheckPayloadType[T](); err != nil {
		return nil, err
	}
	checked, err := command.NewDefaults(name, defaults, s.Now())
	if err != nil {
		return nil, err
	}
	return &Kind[T]{scheduler: s, name: name, scheduleDefaults: checked}, nil
}

// Name returns the kind's name.
func (k *Kind[T]) Name() string { return k.name }

// Scheduler returns the scheduler that the kind was defined on.
func (k *Kind[T]) Scheduler() *Scheduler { return k.scheduler }

// execute gives a command, other than a schedule, on a key of this kind.
func execute[T any, O command.Option](ctx context.Context, k *Kind[T], c command.Command, options []O) (rules.Decision, error) {
	c.Kind = k.name
	decision, err := k.scheduler.engine().Execute(ctx, command.With(c, options))
	return decision, publicError(err)
}
