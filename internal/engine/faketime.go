package engine

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/wire"
)

// batchLead is how far a client's stamps may run on from the last one that it was given, as those of a batch do.
const batchLead = 10 * time.Millisecond

// FakeTime is what the engines on one fake clock share.
//
// Clients stamp their commands, and equal stamps would lose the order of a cancel and the schedule after it. So while
// the clock stands still, the stamps that it gives out run ahead of it, by a microsecond each.
type FakeTime struct {
	*clock.Fake
	Watch *dispatch.Watch
	// Control is nil unless the clock is moved over HTTP.
	Control Control
	// Resets counts the times that the server has begun anew.
	Resets int

	mu        sync.Mutex
	lastStamp time.Time
	lead      time.Duration
}

// Control answers the routes of a server on fake time.
type Control interface {
	Advance(context.Context, wire.AdvanceRequest) (wire.AdvanceResult, error)
	Reset(context.Context, wire.ResetRequest) (wire.ResetResult, error)
}

// NewFakeTime returns a clock that stands at now. Its stamps are later than lastStamp, which may be zero.
func NewFakeTime(now, lastStamp time.Time) *FakeTime {
	return &FakeTime{Fake: clock.NewFake(now), Watch: dispatch.NewWatch(), lastStamp: lastStamp}
}

// Open is [Open] for an engine on this clock.
func (f *FakeTime) Open(ctx context.Context, js jetstream.JetStream, config Config) (*Engine, error) {
	e, err := Open(ctx, js, config, Options{Clock: f, Unbalanced: true})
	if err != nil {
		return nil, err
	}
	e.Worker.Watch = f.Watch
	return e, nil
}

// FakeTime returns nil unless the engine was opened by [FakeTime.Open].
func (e *Engine) FakeTime() *FakeTime {
	fake, _ := e.clock.(*FakeTime)
	return fake
}

// LastStamp returns the latest stamp that has been given out, or that a client has counted on to.
func (f *FakeTime) LastStamp() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lastStamp
}

// Stamp returns the time, or else the first stamp that is later than all before it.
func (f *FakeTime) Stamp() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastStamp = f.lastStamp.Add(time.Microsecond)
	if now := f.Now().Truncate(time.Microsecond); now.After(f.lastStamp) {
		f.lastStamp = now
	}
	return f.lastStamp
}

// Lead is the most by which a fire time may be late because it counts from a stamp that ran ahead of the clock.
func (f *FakeTime) Lead() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lead
}

// adjust makes the delay of a command whose stamp has run ahead count from the clock, so that its fire time is exact.
func (f *FakeTime) adjust(c *command.Command, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !c.IssuedAt.After(now) || c.IssuedAt.After(f.lastStamp.Add(batchLead)) {
		return
	}
	if c.IssuedAt.After(f.lastStamp) {
		f.lastStamp = c.IssuedAt.UTC()
	}
	if c.Repeats() || c.MaxWait > 0 {
		f.lead = max(f.lead, c.IssuedAt.Sub(now))
	}
	if c.Operation != command.Schedule || c.Repeats() {
		return
	}
	// The relay has already worked out the fire time of an outbox row.
	if !c.DueAt.IsZero() && c.DueAt.Equal(c.When.From(c.IssuedAt)) {
		c.DueAt = c.When.From(now)
	}
	c.When = c.When.Fixed(now)
}
