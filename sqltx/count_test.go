package sqltx_test

import (
	"testing"
	"time"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func seriesEndsAfterItsCount[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	start := s.Now().Add(time.Hour).UTC().Format("DTSTART:20060102T150405Z")
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "a", scheduler.RRule(start+"\nRRULE:FREQ=HOURLY", scheduler.Count(2)))
		s.schedule(t, tx, "b", "b", scheduler.Every(time.Hour, scheduler.From(s.Now().Add(-10*time.Hour+time.Second))))
		refused(t, "rrule", errorOf(s.inTx.Schedule(t.Context(), tx, "c", "c", scheduler.RRule(start))))
		refused(t, "count", errorOf(s.inTx.Schedule(t.Context(), tx, "c", "c", scheduler.Every(time.Hour, scheduler.Count(0)))))
	})
	// This count begins with its own row, and not at the start that it takes over.
	s.Advance(time.Millisecond)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "b", "b", scheduler.Every(time.Hour, scheduler.Count(1))) })
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(90 * time.Minute)
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(4 * time.Hour)
	s.wantRan(t, "a", "a", "b")
}
