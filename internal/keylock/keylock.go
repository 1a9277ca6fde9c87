// Package keylock has a lock for each name, which is given in order of arrival.
package keylock

import (
	"context"
	"slices"
	"sync"
)

// Locks keeps nothing for a name whose lock is free. Its zero value is ready to use.
type Locks struct {
	mu sync.Mutex
	// held has the waiters for each lock that is held.
	held map[string][]chan struct{}
}

// TryLock takes a lock if it is free, and reports whether it did.
func (l *Locks) TryLock(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.take(name)
}

func (l *Locks) take(name string) bool {
	if _, taken := l.held[name]; taken {
		return false
	}
	if l.held == nil {
		l.held = make(map[string][]chan struct{})
	}
	l.held[name] = nil
	return true
}

// Lock waits for a lock. After an error it is not held.
func (l *Locks) Lock(ctx context.Context, name string) error {
	l.mu.Lock()
	if l.take(name) {
		l.mu.Unlock()
		return nil
	}
	turn := make(chan struct{})
	l.held[name] = append(l.held[name], turn)
	l.mu.Unlock()

	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	place := slices.Index(l.held[name], turn)
	if place >= 0 {
		l.held[name] = slices.Delete(l.held[name], place, place+1)
	}
	l.mu.Unlock()
	if place < 0 {
		l.Unlock(name) // The turn came meanwhile.
	}
	return ctx.Err()
}

// Unlock hands a lock to the caller that has waited longest.
func (l *Locks) Unlock(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiters := l.held[name]; len(waiters) > 0 {
		close(waiters[0])
		l.held[name] = waiters[1:]
	} else {
		delete(l.held, name)
	}
}
