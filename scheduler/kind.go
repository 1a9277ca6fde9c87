package scheduler

import (
	"github.com/unless/unless/internal/request"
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
type scheduleDefaults = request.Defaults

// Define returns the kind with this name: 1 to 64 letters, digits, '_' or '-'.
// The name is stored with every action, so keep it for good. Define touches
// neither the broker nor the scheduler, and may be called any number of times.
func Define[T any](s *Scheduler, name string, defaults ...KindOption) (*Kind[T], error) {
	if s == nil {
		return nil, rules.Refuse("scheduler", "is nil")
	}
	checked, err := request.NewDefaults(name, defaults, s.Now())
	if err != nil {
		return nil, err
	}
	return &Kind[T]{scheduler: s, name: name, scheduleDefaults: checked}, nil
}

// Name returns the kind's name.
func (k *Kind[T]) Name() string { return k.name }

// Scheduler returns the scheduler that the kind was defined on.
func (k *Kind[T]) Scheduler() *Scheduler { return k.scheduler }
