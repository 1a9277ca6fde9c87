package sqltx_test

import (
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func countdownThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "seat", scheduler.After(15*time.Minute)) })
	s.Advance(10 * time.Minute)
	p.commit(t, func(tx Tx) {
		refused(t, "for", errorOf(s.inTx.PauseCountdown(t.Context(), tx, "a", 0)))
		testkit.Must(s.inTx.PauseCountdown(t.Context(), tx, "a", time.Hour))(t)
	})
	s.Advance(10 * time.Minute)

	// The action is overdue but for its pause, whose row is not yet to be sent.
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq > 1`, s.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Minute)
	s.wantRan(t)

	p.commit(t, func(tx Tx) { testkit.Must(s.inTx.ResumeCountdown(t.Context(), tx, "a"))(t) })
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(5*time.Minute - time.Second)
	s.wantRan(t)
	s.Advance(2 * time.Second)
	s.wantRan(t, "seat")
}
