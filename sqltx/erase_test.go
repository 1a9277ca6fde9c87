package sqltx_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func (s *shop[Tx]) erase(t *testing.T, tx Tx, key string) sqltx.Receipt {
	t.Helper()
	return testkit.Must(s.inTx.Erase(t.Context(), tx, key))(t)
}

// keepBusy makes the key's handler snooze until the time, so that an erase is too late. It returns the action's id.
func (s *shop[Tx]) keepBusy(t *testing.T, key string, until time.Time) string {
	s.mu.Lock()
	s.busyUntil = until
	s.mu.Unlock()
	made := testkit.Must(s.kind.Schedule(t.Context(), key, "busy", scheduler.After(0)))(t)
	s.Advance(time.Second)
	return made.Action.ID
}

func staleByEraseIsDropped[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "patient", "diagnosis", scheduler.After(time.Minute)) })
	equal(t, "the erase", testkit.Must(s.kind.Erase(t.Context(), "patient"))(t).Outcome, action.NotFound)
	s.relay(t, sqltx.RelayResult{Dropped: 1})
	s.Advance(time.Hour)
	s.wantRan(t)
	equal(t, "rows left", p.count(t, "unless_outbox"), 0)
	contains(t, s.log.String(), "dropped", "rows=1")
	equal(t, "the log names the key", strings.Contains(s.log.String(), "patient"), false)
}

func onlyACommitErases[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	for _, key := range []string{"erased", "kept"} {
		testkit.Must(s.kind.Schedule(ctx, key, key, scheduler.After(time.Hour)))(t)
	}
	tx, _, rollback, err := p.begin(ctx)
	testkit.Check(t, err)
	s.erase(t, tx, "kept")
	testkit.Check(t, rollback())
	p.commit(t, func(tx Tx) {
		refused(t, "key", errorOf(s.inTx.Erase(ctx, tx, "")))
		equal(t, "the receipt", s.erase(t, tx, "erased"), sqltx.Receipt{IssuedAt: s.Now().UTC()})
	})
	s.relay(t, sqltx.RelayResult{Sent: 1})
	equal(t, "actions left", len(testkit.Must(s.kind.Timeline(ctx, "erased"))(t).Actions), 0)
	s.Advance(time.Hour)
	s.wantRan(t, "kept")
}

func eraseKeepsALaterDirectSchedule[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	testkit.Must(s.kind.Schedule(ctx, "slot", "erased", scheduler.After(time.Hour)))(t)
	p.commit(t, func(tx Tx) { s.erase(t, tx, "slot") })
	s.Advance(time.Millisecond)
	testkit.Must(s.kind.Schedule(ctx, "slot", "later", scheduler.After(time.Hour)))(t)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	onlyAction(t, s.kind, "slot")
	s.Advance(2 * time.Hour)
	s.wantRan(t, "later")
}

func eraseKeepsAnotherTenantsRows[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "1001", "a's", scheduler.After(time.Hour), scheduler.Tenant("a")) })
	p.commit(t, func(tx Tx) { testkit.Must(s.inTx.Erase(t.Context(), tx, "1001", scheduler.Tenant("b")))(t) })
	s.relay(t, sqltx.RelayResult{Sent: 1, Parked: 1})
	contains(t, testkit.Must(s.outbox.Problems(t.Context(), 0))(t)[0].LastError, "another tenant")
	s.Advance(2 * time.Hour)
	s.wantRan(t, "a's")
}

func eraseTakesEarlierRows[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeAdd))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "patient", "parked", scheduler.After(0))
		s.schedule(t, tx, "another", "parked", scheduler.After(0))
	})
	s.Advance(8 * 24 * time.Hour)
	s.relay(t, sqltx.RelayResult{Parked: 2})

	// The erase comes a batch after the overdue schedules, which must not start meanwhile.
	const overdue = 205
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "patient", "put off", scheduler.After(0))
		for i := range overdue {
			s.schedule(t, tx, "patient", "overdue", scheduler.After(-time.Duration(i)*time.Second))
		}
		s.erase(t, tx, "patient")
		s.schedule(t, tx, "patient", "later", scheduler.After(time.Minute))
	})
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq = 3`, s.Now().Add(time.Hour).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 2, Dropped: 2 + overdue})
	equal(t, "rows left", p.count(t, "unless_outbox"), 1)
	equal(t, "the key of that row", testkit.Must(s.outbox.Problems(t.Context(), 0))(t)[0].Key, "another")
	s.Advance(time.Hour)
	s.wantRan(t, "later")
}

func eraseTakesPayloadsWithoutTheBroker[Tx any](t *testing.T, p *pool[Tx]) {
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(broker.URL()))(t)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 1})
	outbox, _, inTx := openOutbox(t, p, s, sqltx.OutboxConfig{Logger: testkit.Logger(t)})
	conn.Close()
	p.commit(t, func(tx Tx) {
		testkit.Must(inTx.Cancel(t.Context(), tx, "patient"))(t)
		testkit.Must(inTx.Schedule(t.Context(), tx, "patient", "diagnosis", scheduler.After(0)))(t)
		testkit.Must(inTx.Erase(t.Context(), tx, "patient"))(t)
	})
	contains(t, fmt.Sprint(errorOf(outbox.Relay(t.Context()))), "closed")
	equal(t, "rows left", p.count(t, "unless_outbox"), 2)
	equal(t, "payloads left", p.count(t, "unless_outbox WHERE length(payload) > 0"), 0)
}

func repeatedEraseSparesLaterSchedules[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.erase(t, tx, "patient") })
	p.run(t, `CREATE TABLE copy AS SELECT * FROM unless_outbox`)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "patient", "later", scheduler.After(time.Hour)) })
	s.Advance(time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Minute)
	p.run(t, insertCopy)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "later")
}

func eraseWaitsForAHandler[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p, scheduler.Mode(action.ModeAdd)), t.Context()
	s.keepBusy(t, "patient", s.Now().Add(time.Minute))
	testkit.Must(s.kind.Schedule(ctx, "patient", "earlier", scheduler.After(time.Second)))(t)
	p.commit(t, func(tx Tx) {
		s.erase(t, tx, "patient")
		s.schedule(t, tx, "patient", "later", scheduler.After(time.Hour))
		s.schedule(t, tx, "another", "another", scheduler.After(time.Hour))
	})
	s.relay(t, sqltx.RelayResult{Sent: 1, Failed: 1})
	// The erase is put off now, and the schedule must still wait for it.
	s.relay(t, sqltx.RelayResult{})
	problem := testkit.Must(s.outbox.Problems(ctx, 0))(t)[0]
	equal(t, "the problem", fmt.Sprint(problem.Operation, " ", problem.Key, " ", problem.Parked), "erase patient false")
	contains(t, problem.LastError, "too_late", "force")
	contains(t, s.log.String(), "level=WARN", "too_late")
	equal(t, "waiting rows", testkit.Must(s.outbox.Backlog(ctx))(t).Waiting, 2)

	s.Advance(2 * time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	equal(t, "the one action left", onlyAction(t, s.kind, "patient").State, action.StateWaiting)
	s.Advance(time.Hour)
	s.wantRan(t, "busy", "later", "another")
}

func cancelsGetPastAnErase[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeAdd))
	busy := s.keepBusy(t, "patient", s.Now().Add(1000*time.Hour))
	p.commit(t, func(tx Tx) {
		s.erase(t, tx, "patient")
		s.schedule(t, tx, "patient", "wanted", scheduler.After(time.Hour))
		s.cancel(t, tx, "patient", scheduler.ID(s.schedule(t, tx, "patient", "unwanted", scheduler.After(2*time.Hour)).ID))
		s.cancel(t, tx, "patient", scheduler.ID(busy), scheduler.Force())
	})
	s.relay(t, sqltx.RelayResult{Failed: 3})
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 5})
	s.Advance(3 * time.Hour)
	s.wantRan(t, "wanted")
}

func eraseKeepsASealAndNoReason[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	p.commit(t, func(tx Tx) {
		s.cancel(t, tx, "patient", scheduler.Seal(), scheduler.Reason("diagnosis"))
		s.erase(t, tx, "patient")
	})
	// The cancel is put off, and so arrives after the erase.
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq = 1`, s.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	history := fmt.Sprintf("%+v", testkit.Must(s.kind.Timeline(ctx, "patient"))(t))
	equal(t, "the history has the reason", strings.Contains(history, "diagnosis"), false)
	equal(t, "a schedule", testkit.Must(s.kind.Schedule(ctx, "patient", "", scheduler.After(time.Hour)))(t).Outcome, action.Cancelled)
}

func severalRelaysEraseOnce[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeAdd))
	var stops []func()
	for range 3 {
		relay, _, _ := openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{PollInterval: time.Millisecond, SendTimeout: testkit.Patience, Logger: s.log.logger()})
		stops = append(stops, testkit.Run(t, relay.Run))
	}
	const keys, rounds = 20, 3
	var want []string
	for round := range rounds {
		p.commit(t, func(tx Tx) {
			for i := range keys {
				key, payload := fmt.Sprint(i), fmt.Sprint(i, "/", round)
				s.erase(t, tx, key)
				s.schedule(t, tx, key, payload, scheduler.After(time.Duration(1+round)*time.Hour))
				if round == rounds-1 {
					want = append(want, payload)
				}
			}
		})
	}
	testkit.Eventually(t, "the outbox is empty", func() bool { return p.count(t, "unless_outbox") == 0 })
	for _, stop := range stops {
		stop()
	}
	s.Advance(rounds * time.Hour)
	s.wantRan(t, want...)
}
