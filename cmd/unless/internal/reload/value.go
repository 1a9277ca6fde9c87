package reload

import (
	"context"
	"sync/atomic"
)

// Value is a setting that is made from files.
type Value[T any] struct {
	// Check, if it is set, may refuse a new value. It must change nothing.
	Check func(ctx context.Context, next *T) error
	// Apply, if it is set, puts a new value to use. After an error it must have changed nothing.
	// Only the value that was added first may have it, since a later one's error could not undo the others.
	Apply func(next *T) error

	load    func(Read) (*T, error)
	current atomic.Pointer[T]
}

// Add makes a value for the first time. The name is for the log. A change
// of the file at onSignal, unless that is empty, is taken only on SIGHUP.
func Add[T any](r *Reloader, name, onSignal string, load func(Read) (*T, error)) (*Value[T], error) {
	files := snapshot{}
	first, err := load(r.disk.through(files))
	if err != nil {
		return nil, err
	}
	v := &Value[T]{load: load}
	v.current.Store(first)
	if len(files) > 0 {
		r.sources = append(r.sources, &source{name: name, onSignal: onSignal, prepare: v.prepare, seen: files})
	}
	return v, nil
}

// Get returns the value that is in use. It is safe for concurrent use.
func (v *Value[T]) Get() *T { return v.current.Load() }

func (v *Value[T]) prepare(ctx context.Context, read Read) (apply func() error, err error) {
	next, err := v.load(read)
	if err == nil && v.Check != nil {
		err = v.Check(ctx, next)
	}
	if err != nil {
		return nil, err
	}
	return func() error {
		if v.Apply != nil {
			if err := v.Apply(next); err != nil {
				return err
			}
		}
		v.current.Store(next)
		return nil
	}, nil
}
