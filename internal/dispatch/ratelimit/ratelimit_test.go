package ratelimit_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/ratelimit"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// fleet is a bucket, and a clock that jumps to the end of each sleep.
type fleet struct {
	*clock.Fake
	t      *testing.T
	bucket jetstream.KeyValue
	// onSleep, if it is set, is called in place of the next sleep.
	onSleep func()
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	return &fleet{Fake: clock.NewFake(epoch), t: t, bucket: testkit.Must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "control"}))(t)}
}

func (f *fleet) At(t time.Time, ring func()) (stop func()) {
	if onSleep := f.onSleep; onSleep != nil {
		f.onSleep = nil
		onSleep()
	} else {
		f.Set(t)
	}
	ring()
	return func() {}
}

// process returns a new process's pacer. An interval of 0 is no limit.
func (f *fleet) process(own, shared time.Duration) *ratelimit.Pacer {
	limiter := func(key string, interval time.Duration) *ratelimit.Limiter {
		if interval == 0 {
			return nil
		}
		return ratelimit.New(f.bucket, key, f, interval)
	}
	return ratelimit.NewPacer(f, limiter("own", own), limiter("shared", shared))
}

func (f *fleet) wantStart(p *ratelimit.Pacer, want time.Duration) {
	f.t.Helper()
	if slot := testkit.Must(p.Wait(f.t.Context()))(f.t); slot.Sub(epoch) != want || !f.Now().Equal(slot) {
		f.t.Fatalf("the slot for %s came at %s, want %s", slot.Sub(epoch), f.Now().Sub(epoch), want)
	}
}

func TestProcessesShareEvenlySpacedSlots(t *testing.T) {
	f := newFleet(t)
	processes := []*ratelimit.Pacer{f.process(time.Second, 0), f.process(time.Second, 0)}
	for n := range 6 {
		f.wantStart(processes[n%2], time.Duration(n)*time.Second)
	}
}

func TestBeingIdleStoresUpNoBurst(t *testing.T) {
	f := newFleet(t)
	p := f.process(time.Millisecond, 0)
	f.wantStart(p, 0)
	f.Set(epoch.Add(time.Hour))
	f.wantStart(p, time.Hour)
	f.wantStart(p, time.Hour+time.Millisecond)
}

func TestAHighRateIsNotAWriteForEachStart(t *testing.T) {
	f := newFleet(t)
	p := f.process(time.Millisecond, 0)
	for n := range 100 {
		f.wantStart(p, time.Duration(n)*time.Millisecond)
	}
	if writes := testkit.Must(f.bucket.Get(t.Context(), "own"))(t).Revision(); writes != 5 {
		t.Fatalf("100 starts took %d writes, want 5", writes)
	}
}

func TestAProcessThatWaitsForAFarSlotHasNotReservedIt(t *testing.T) {
	f := newFleet(t)
	p := f.process(time.Hour, 0)
	f.wantStart(p, 0)
	f.onSleep = func() { f.wantStart(f.process(time.Hour, 0), time.Hour) }
	f.wantStart(p, 2*time.Hour)
}

func TestASlotThatWasOversleptIsDropped(t *testing.T) {
	f := newFleet(t)
	p := f.process(time.Second, 0)
	f.wantStart(p, 0)
	f.onSleep = func() { f.Set(epoch.Add(1900 * time.Millisecond)) }
	f.wantStart(p, 2*time.Second)
}

func TestAKindsOwnLimitCountsFromTheSharedSlot(t *testing.T) {
	f := newFleet(t)
	both := f.process(3*time.Second, time.Second)
	f.wantStart(f.process(0, time.Second), 0)
	f.wantStart(both, time.Second)
	f.wantStart(both, 4*time.Second)
}
