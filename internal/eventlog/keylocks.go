package eventlog

import (
	"context"
	"slices"
	"sync"
)

// keyLocks lines up one process's commands on a timeline, in order of arrival.
// It only saves them from racing each other; the broker's condition is what decides.
type keyLocks struct {
	mu sync.Mutex
	// held has the waiters for each lock that is held.
	held map[string][]chan struct{}
}

func (l *keyLocks) tryLock(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.take(name)
}

func (l *keyLocks) take(name string) bool {
	if _, taken := l.held[name]; taken {
		return false
	}
	if l.held == nil {
		l.held = make(map[string][]chan struct{})
	}
	l.held[name] = nil
	return true
}

func (l *keyLocks) lock(ctx context.Context, name string) error {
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
		l.unlock(name) // The turn came meanwhile.
	}
	return ctx.Err()
}

func (l *keyLocks) unlock(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiters := l.held[name]; len(waiters) > 0 {
		close(waiters[0])
		l.held[name] = waiters[1:]
	} else {
		delete(l.held, name)
	}
}
