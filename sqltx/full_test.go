package sqltx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const smallStorage = 1 << 20

// smallShop is a shop on a broker with a limit, whose scheduler is not in Run.
type smallShop[Tx any] struct {
	shop[Tx]
	broker *embedded.Broker
}

func newSmallShop[Tx any](t *testing.T, p *pool[Tx], fake *clock.Fake, dir string, limit int64) *smallShop[Tx] {
	s := &smallShop[Tx]{broker: testkit.Broker(t, embedded.Config{Dir: dir, MaxBytes: limit, Sync: embedded.SyncInterval})}
	config := scheduler.Config{Shards: 1, Logger: s.log.logger()}
	opened := testkit.Must(testkit.Open(t.Context(), engine.Options{Clock: fake}, s.broker.JetStream(), config))(t)
	s.outbox, s.kind, s.inTx = openOutbox(t, p, opened, sqltx.OutboxConfig{SendTimeout: testkit.Patience})
	return s
}

func (s *smallShop[Tx]) run(t *testing.T) {
	testkit.Check(t, s.kind.Handle(func(context.Context, *scheduler.Job[string]) error { return nil }))
	testkit.Run(t, s.kind.Scheduler().Run)
}

func (s *smallShop[Tx]) wantEnd(t *testing.T, key string, want action.State) {
	t.Helper()
	testkit.Eventually(t, key+" has ended", func() bool { return !onlyAction(t, s.kind, key).State.Live() })
	equal(t, "the end of "+key, onlyAction(t, s.kind, key).State, want)
}

// fill repeats a command on new keys until storage refuses it.
func fill(t *testing.T, give func(key string) error) {
	t.Helper()
	for i := range smallStorage >> 7 {
		err := give(fmt.Sprint("filler", i))
		if errors.Is(err, scheduler.ErrStorageFull) {
			return
		}
		testkit.Check(t, err)
	}
	t.Fatal("storage is never full")
}

func (s *smallShop[Tx]) fillWithSchedules(t *testing.T) {
	for _, payload := range []string{strings.Repeat("x", 64<<10), strings.Repeat("x", 4<<10), ""} {
		fill(t, func(key string) error {
			return errorOf(s.kind.Schedule(t.Context(), fmt.Sprint(key, "/", len(payload)), payload, scheduler.After(24*time.Hour)))
		})
	}
}

// fillForCancels fills the storage until it refuses the cancels that have nothing to take back. It goes well beyond
// the first refusal, which rests on an estimate, by cancels that do take an action back.
func (s *smallShop[Tx]) fillForCancels(t *testing.T) {
	const spares = 24
	for i := range spares {
		s.direct(t, fmt.Sprint("spare", i), inAnHour)
	}
	s.fillWithSchedules(t)
	fill(t, func(key string) error { return errorOf(s.kind.Cancel(t.Context(), key)) })
	for i := range spares {
		var reason strings.Builder
		for reason.Len() < 1000 {
			reason.WriteString(rand.Text())
		}
		testkit.Must(s.kind.Cancel(t.Context(), fmt.Sprint("spare", i), scheduler.Reason(reason.String())))(t)
	}
}

func fullStorageHoldsUpNothing[Tx any](t *testing.T, p *pool[Tx]) {
	fake := clock.NewFake(time.Now())
	s := newSmallShop(t, p, fake, t.TempDir(), smallStorage)
	s.direct(t, "paid", inAnHour)
	s.direct(t, "unpaid", inAnHour)
	s.fillWithSchedules(t)
	p.commit(t, func(tx Tx) {
		for i := range overABatch {
			s.schedule(t, tx, fmt.Sprint(i), strings.Repeat("x", 4<<10), inAnHour)
		}
		s.cancel(t, tx, "paid")
	})
	fake.Set(fake.Now().Add(time.Hour))
	s.run(t)
	s.wantEnd(t, "unpaid", action.StateCompleted)
	s.wantEnd(t, "paid", action.StateCancelled)
	equal(t, "refused rows", p.count(t, "unless_outbox WHERE problem LIKE '%storage is full%'"), overABatch)
}

func refusedScheduleFollowsItsRefusedCancel[Tx any](t *testing.T, p *pool[Tx]) {
	fake, dir := clock.NewFake(time.Now()), t.TempDir()
	s := newSmallShop(t, p, fake, dir, smallStorage)
	s.fillForCancels(t)
	placed := scheduler.IssuedAt(fake.Now().Add(-time.Second))
	p.commit(t, func(tx Tx) {
		s.cancel(t, tx, "paid first")
		for _, key := range []string{"paid first", "paid", "unpaid"} {
			s.schedule(t, tx, key, key, inAnHour, placed)
		}
		s.schedule(t, tx, "series", "series", scheduler.Every(2*time.Hour), placed)
		s.cancel(t, tx, "paid")
		s.cancel(t, tx, "series")
	})
	s.relay(t, sqltx.RelayResult{Failed: 7})
	testkit.Check(t, s.broker.Close())

	// With a higher limit, the schedules' turn comes first, and then the relay dies.
	s = newSmallShop(t, p, fake, dir, 4*smallStorage)
	fake.Set(fake.Now().Add(time.Minute))
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE payload IS NULL`, fake.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 4})
	fake.Set(fake.Now().Add(2 * time.Hour))
	s.run(t)
	s.wantEnd(t, "unpaid", action.StateCompleted)
	s.wantEnd(t, "paid", action.StateCancelled)
	s.wantEnd(t, "paid first", action.StateCancelled)
	equal(t, "the series' next fire time", s.seriesOf(t, "series").NextDueAt, time.Time{})
}
