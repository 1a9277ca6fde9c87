// Package subscriptions sends the log's events to other services. Each subscription is a subscriber group whose
// keys go side by side. It never gives an event up: one that is refused holds back its key until it is taken.
//
// How an event is written and where it goes is up to a [Spec], so that a scheduler links no library for that.
package subscriptions

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/telemetry"
)

// Set has a process's subscriptions. It is safe for concurrent use.
type Set struct {
	store     *eventstore.Store
	telemetry *telemetry.Telemetry
	changed   clock.Bell
	// lags is the last reading, for the gauges.
	lags atomic.Pointer[[]telemetry.SubscriptionLag]

	mu     sync.Mutex
	byName map[string]*subscription
}

// New returns a set with no subscription.
func New(store *eventstore.Store, signals *telemetry.Telemetry) *Set {
	s := &Set{store: store, telemetry: signals, changed: clock.NewBell(), byName: map[string]*subscription{}}
	s.lags.Store(new([]telemetry.SubscriptionLag))
	return s
}

// Add adds a subscription. If its name is new to the namespace, its beginning is fixed when Add returns.
func (s *Set) Add(ctx context.Context, spec Spec) error {
	added, err := s.open(ctx, spec)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[spec.Name] != nil {
		return input.Refuse("name", "%s is that of a subscription which this scheduler already has", spec.Name)
	}
	s.byName[spec.Name] = added
	s.changed.Ring()
	return nil
}

// Prepare fixes the beginnings of the specs that are new. Adopt then replaces all subscriptions. One whose name
// stays goes on where it is, without repeating anything, and tries its failed events again at once.
func (s *Set) Prepare(ctx context.Context, specs []Spec) (adopt func(), err error) {
	s.mu.Lock()
	present := maps.Clone(s.byName)
	s.mu.Unlock()
	next := map[string]*subscription{}
	for _, spec := range specs {
		if kept := present[spec.Name]; kept != nil {
			next[spec.Name], err = kept, spec.Check()
		} else {
			next[spec.Name], err = s.open(ctx, spec)
		}
		if err != nil {
			return nil, err
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, spec := range specs {
			next[spec.Name].adopt(spec)
		}
		s.byName = next
		s.changed.Ring()
	}, nil
}

func (s *Set) open(ctx context.Context, spec Spec) (*subscription, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	opened := newSubscription(s.store, spec)
	if err := opened.group.Begin(ctx); err != nil {
		return nil, fmt.Errorf("unless: begin the subscription %s: %w", spec.Name, err)
	}
	return opened, nil
}

// all returns the subscriptions in the order of their names.
func (s *Set) all() []*subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *subscription) int {
		return strings.Compare(a.name, b.name)
	})
}

// Run does this process's share of the subscriptions, also of those that come later, until the context ends.
func (s *Set) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.watch(ctx) })
	running := map[*subscription]context.CancelFunc{}
	for {
		wanted := s.all()
		for sub, stop := range running {
			if !slices.Contains(wanted, sub) {
				stop()
				delete(running, sub)
			}
		}
		for _, sub := range wanted {
			if running[sub] == nil {
				own, stop := context.WithCancel(ctx)
				running[sub] = stop
				loops.Go(func() { sub.run(own) })
			}
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			return nil
		}
	}
}
