// Package catchup holds an action back until the streams and outboxes that can cancel it have been read.
//
// A round asks one source to catch up with all that it holds. A cancel that reached the source before a fire time is
// therefore in the log once a round that began after that time has ended. Nothing is stored: one round answers all the
// actions of this process that were due when it began.
package catchup

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
)

// Source is a place in which commands may wait.
type Source struct {
	// Name is for health, such as "the outbox".
	Name string
	// Covers reports whether the source can cancel actions of a kind. It must be quick.
	Covers func(kind string) bool
	// CatchUp returns nil once all that the source held when it was called has been given, or tried and refused.
	// It is called again after an error, and its context ends when no action waits for it any more.
	CatchUp func(ctx context.Context) error
	// ReadsByItself says that the scheduler reads the source in the background, so a test must wait for it too.
	ReadsByItself bool
}

// Gate has the sources that this process knows. It is safe for concurrent use.
type Gate struct {
	clock  clock.Clock
	health *health.Tracker

	mu sync.Mutex
	// sources is replaced and never changed, so that it can be read without the lock.
	sources []*rounds
}

// New returns a gate with no sources.
func New(clk clock.Clock, tracker *health.Tracker) *Gate {
	return &Gate{clock: clk, health: tracker}
}

// Add makes the kinds that a source covers wait for it, until remove is called.
func (g *Gate) Add(source Source) (remove func()) {
	added := newRounds(source, g.clock, g.health)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sources = append(slices.Clip(g.sources), added)
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.sources = slices.DeleteFunc(slices.Clone(g.sources), func(other *rounds) bool { return other == added })
		close(added.removed)
	})
}

func (g *Gate) all() []*rounds {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sources
}

// Covers reports whether any source can cancel actions of a kind.
func (g *Gate) Covers(kind string) bool {
	return slices.ContainsFunc(g.all(), func(source *rounds) bool { return source.Covers(kind) })
}

// Await returns once every source of the kind has been read past a time, which must not be in the future.
// It returns the time up to which they have been read, or the zero time if the kind has no source.
func (g *Gate) Await(ctx context.Context, kind string, past time.Time) (time.Time, error) {
	for {
		through, complete, err := g.awaitEach(ctx, kind, past)
		if complete || err != nil {
			return through, err
		}
	}
}

// awaitEach is not complete if a source was removed meanwhile, since another may have taken its place.
func (g *Gate) awaitEach(ctx context.Context, kind string, past time.Time) (through time.Time, complete bool, err error) {
	for _, source := range g.all() {
		if !source.Covers(kind) {
			continue
		}
		read, err := source.await(ctx, kind, past)
		if err != nil || read.IsZero() {
			return time.Time{}, false, err
		}
		through = clock.Sooner(through, read)
	}
	return through, true, nil
}

// Stalled counts the actions of a kind that wait for a source whose last round failed.
func (g *Gate) Stalled(kind string) (count int) {
	for _, source := range g.all() {
		count += source.stalled(kind)
	}
	return count
}

// Settle is for tests on fake time. It has one round for each source that is read in the background,
// or that has stalled an action. A source that fails is left as it is, as the test may mean it to.
func (g *Gate) Settle(ctx context.Context) error {
	for _, source := range g.all() {
		if source.ReadsByItself || source.stallsAny() {
			source.awaitOneRound(ctx)
		}
	}
	return ctx.Err()
}

// Failure returns why a source's last round failed, if any did.
func (g *Gate) Failure() error {
	for _, source := range g.all() {
		if err := source.lastFailure(); err != nil {
			return fmt.Errorf("%s cannot be read: %w", source.Name, err)
		}
	}
	return nil
}
