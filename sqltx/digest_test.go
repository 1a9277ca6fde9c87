package sqltx_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func digestThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeDigest), scheduler.MaxItems(4))
	p.commit(t, func(tx Tx) {
		for _, item := range []string{"x", "y", "z"} {
			s.schedule(t, tx, "a", item, scheduler.After(time.Hour), scheduler.ItemID(item), scheduler.IssuedAt(s.Now()))
		}
		s.cancel(t, tx, "a", scheduler.ItemID("y"))
	})
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 4})
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 4})

	timeline := testkit.Must(s.kind.Timeline(t.Context(), "a"))(t)
	equal(t, "the number of actions", len(timeline.Actions), 1)
	equal(t, "max_items", timeline.Events[0].MaxItems, 4)
	_, items, err := s.kind.GetDigest(t.Context(), "a", timeline.Actions[0].ID)
	testkit.Check(t, err)
	equal(t, "the items", strings.Join(items, " "), "x z")
}
