package clock

import (
	"sync"
	"time"
)

// Fake is a clock that moves only when it is told to.
type Fake struct {
	mu     sync.Mutex
	now    time.Time
	alarms map[*alarm]struct{}
}

type alarm struct {
	at   time.Time
	ring func()
}

// NewFake returns a clock that stands at now.
func NewFake(now time.Time) *Fake {
	return &Fake{now: now.UTC().Round(0), alarms: make(map[*alarm]struct{})}
}

// Now implements [Clock].
func (f *Fake) Now() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}

// At implements [Clock].
func (f *Fake) At(t time.Time, ring func()) (stop func()) {
	a := &alarm{at: t, ring: ring}
	f.mu.Lock()
	due := !t.After(f.now)
	if !due {
		f.alarms[a] = struct{}{}
	}
	f.mu.Unlock()
	if due {
		ring()
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.alarms, a)
	}
}

// Set moves the clock, in either direction, and rings the alarms that are due.
func (f *Fake) Set(now time.Time) {
	var due []*alarm
	f.mu.Lock()
	f.now = now.UTC().Round(0)
	for a := range f.alarms {
		if !a.at.After(now) {
			due = append(due, a)
			delete(f.alarms, a)
		}
	}
	f.mu.Unlock()
	for _, a := range due {
		a.ring()
	}
}
