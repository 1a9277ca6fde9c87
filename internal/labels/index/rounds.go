package index

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/unless/unless/internal/broker/retry"
)

// rounds lets concurrent callers share their requests to the broker, one round at a time. So the slower the broker
// answers, the less it is asked. Each caller's answer comes from a round that began after its call.
type rounds[T any] struct {
	turn chan struct{}
	mu   sync.Mutex
	// next is the round that has not begun yet.
	next *round[T]
}

type round[T any] struct {
	asked    map[*T]struct{}
	answered bool
}

func newRounds[T any]() *rounds[T] { return &rounds[T]{turn: make(chan struct{}, 1)} }

// ask returns the question as answer has left it. If that fails, the round's next caller tries with its own context.
func (r *rounds[T]) ask(ctx context.Context, question T, answer func([]*T) error) (none T, err error) {
	r.mu.Lock()
	if r.next == nil {
		r.next = &round[T]{asked: map[*T]struct{}{}}
	}
	own := r.next
	own.asked[&question] = struct{}{}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(own.asked, &question)
	}()

	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return none, retry.GaveUp(ctx, nil)
	}
	if !own.answered {
		r.mu.Lock()
		if r.next == own {
			r.next = nil
		}
		asked := slices.Collect(maps.Keys(own.asked))
		r.mu.Unlock()
		if err := answer(asked); err != nil {
			return none, err
		}
		own.answered = true
	}
	return question, nil
}

// share is [rounds.ask] for a read whose result is the same for all.
func (r *rounds[T]) share(ctx context.Context, read func() (T, error)) (T, error) {
	var blank T
	return r.ask(ctx, blank, func(asked []*T) error {
		value, err := read()
		for _, answer := range asked {
			*answer = value
		}
		return err
	})
}
