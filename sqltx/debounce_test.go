package sqltx_test

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func debounceThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(90*time.Minute))
	for _, payload := range []string{"first", "second"} {
		p.commit(t, func(tx Tx) {
			receipt := s.schedule(t, tx, "a", payload, scheduler.After(time.Hour))
			equal(t, "the receipt", receipt, sqltx.Receipt{IssuedAt: s.Now(), DueAt: s.Now().Add(time.Hour)})
		})
		s.Advance(40 * time.Minute)
	}
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(9 * time.Minute)
	s.wantRan(t)
	s.Advance(time.Minute)
	s.wantRan(t, "second")

	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Hour)
	s.wantRan(t, "second")

	// The key is then so busy that it forgets the action, and calls the repeats stale.
	const busy = 100
	p.commit(t, func(tx Tx) {
		for range busy {
			s.schedule(t, tx, "a", "later", scheduler.After(24*time.Hour), scheduler.Mode(action.ModeReplace))
		}
	})
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: busy + 2})
	s.Advance(time.Hour)
	s.wantRan(t, "second")
}

// A dead man's switch must not go off because its heartbeats were held up in the outbox.
func overdueDebounceWaits[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeDebounce))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "alive", "early", scheduler.After(time.Hour))
		s.schedule(t, tx, "capped", "capped", scheduler.After(24*time.Hour), scheduler.MaxWait(time.Hour))
		s.schedule(t, tx, "dead", "dead", scheduler.After(time.Hour))
	})
	s.Advance(50 * time.Minute)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "alive", "late", scheduler.After(time.Hour)); s.cancel(t, tx, "capped") })
	s.Advance(20 * time.Minute)

	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq > 3`, s.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(39 * time.Minute)
	s.wantRan(t, "dead")
	s.Advance(time.Minute)
	s.wantRan(t, "dead", "late")
}

func deadlineThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.GiveUpAfter(30*time.Second))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "missed", "missed", scheduler.After(time.Minute))
		// The grace that the relay adds for the row that replaces this one must stay within the deadline.
		s.schedule(t, tx, "replaced", "replaced", scheduler.After(2*time.Minute))
		s.schedule(t, tx, "replaced", "replacement", scheduler.After(time.Hour))
	})
	s.Advance(2 * time.Minute)
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq = 3`, s.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "replacement")
	equal(t, "the state", onlyAction(t, s.kind, "missed").State, action.StateMissed)
}
