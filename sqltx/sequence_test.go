package sqltx_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func sequenceIsEncryptedAndRunsOnce[Tx any](t *testing.T, p *pool[Tx]) {
	s := newEncryptedShop(t, p)
	steps := scheduler.Sequence(inAnHour, s.kind.Step(scheduler.After(2*time.Hour), "second"), scheduler.After(3*time.Hour))
	var receipt sqltx.Receipt
	p.commit(t, func(tx Tx) { receipt = s.schedule(t, tx, "a", "first", steps) })
	var column string
	testkit.Check(t, p.admin.QueryRowContext(t.Context(), `SELECT command FROM unless_outbox`).Scan(&column))
	for _, plain := range []string{"second", base64.StdEncoding.EncodeToString([]byte(`"second"`))} {
		equal(t, "the row shows a step's payload", strings.Contains(column, plain), false)
	}
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(2 * time.Hour)
	s.wantRan(t, "first", "second")

	p.commit(t, func(tx Tx) { s.cancel(t, tx, "a", scheduler.ID(receipt.ID)) })
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(2 * time.Hour)
	s.wantRan(t, "first", "second")
}

func repeatOfAForgottenSequenceIsNotParked[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "first", scheduler.Sequence(inAnHour)) })
	repeat := p.copyRows(t)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	for range 20 {
		s.direct(t, "a", inAnHour)
	}
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 1})
}

func overdueSequenceWaitsForItsCancel[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	steps := scheduler.Sequence(scheduler.After(time.Second), scheduler.After(2*time.Second))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "a", steps)
		s.cancel(t, tx, "a")
	})
	s.Advance(time.Hour)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	scheduled := testkit.Must(s.kind.Timeline(t.Context(), "a"))(t).Events[0]
	equal(t, "the grace that holds back workers with no outbox", scheduled.Grace, time.Second-1)
	s.Advance(time.Hour)
	s.wantRan(t)
}

func lateSequenceRunsItsLatestStep[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.GiveUpAfter(24*time.Hour))
	written := scheduler.IssuedAt(s.Now().Add(-3 * time.Hour))
	steps := func(name string) scheduler.When {
		return scheduler.Sequence(s.kind.Step(inAnHour, name+"1"), s.kind.Step(scheduler.After(2*time.Hour), name+"2"))
	}
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "", steps("a"), written)
		s.schedule(t, tx, "b", "", steps("b"), written, scheduler.GiveUpAfter(24*time.Hour))
	})
	s.insert(t, p, plainRow{
		"close", "c", `{"operation": "schedule", "sequence": [{"after": "-2h"}, {"after": "-1h", "payload": "c2"}]}`, `"c1"`,
	})
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(time.Second)
	s.wantRan(t, "a2", "b1", "b2", "c2")
}
