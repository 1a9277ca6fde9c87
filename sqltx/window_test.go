package sqltx_test

import (
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func windowThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Window("08:00-20:00"))
	midnight := s.Now().UTC().Truncate(24 * time.Hour).Add(48 * time.Hour)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "moved", "", scheduler.At(midnight), scheduler.WindowZone("+02:00"))
		s.schedule(t, tx, "any hour", "", scheduler.At(midnight), scheduler.Window(""))
	})
	s.relay(t, sqltx.RelayResult{Sent: 2})

	for key, want := range map[string]time.Duration{"moved": 6 * time.Hour, "any hour": 0} {
		timeline := testkit.Must(s.kind.Timeline(t.Context(), key))(t)
		equal(t, "the delay of "+key, timeline.Actions[0].DueAt.Sub(midnight), want)
	}
}
