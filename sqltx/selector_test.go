package sqltx_test

import (
	"context"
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

var (
	ofAda, tagAda       = scheduler.Selector{Tag: "patient:ada"}, scheduler.Tags("patient:ada")
	ofClinic, forClinic = scheduler.Selector{Tenant: "clinic"}, scheduler.Tenant("clinic")
	inAnHour            = scheduler.After(time.Hour)
)

func (s *shop[Tx]) cancelAll(t *testing.T, tx Tx, selector scheduler.Selector, options ...scheduler.CancelOption) sqltx.Receipt {
	t.Helper()
	return testkit.Must(s.outbox.CancelAll(t.Context(), tx, selector, options...))(t)
}

func (s *shop[Tx]) eraseAll(t *testing.T, tx Tx, selector scheduler.Selector) {
	t.Helper()
	testkit.Must(s.outbox.EraseAll(t.Context(), tx, selector))(t)
}

func labelsReachTheBroker[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "tenant", "", inAnHour, forClinic)
		s.schedule(t, tx, "tags", "", inAnHour, scheduler.Tags("a", "b"))
		s.schedule(t, tx, "neither", "", inAnHour)
	})
	s.relay(t, sqltx.RelayResult{Sent: 3})
	equal(t, "the tenant", onlyAction(t, s.kind, "tenant").Tenant, "clinic")
	equal(t, "the tags", onlyAction(t, s.kind, "tags").Tags, action.NewTags("a", "b"))
}

func badSelectorsAreRefused[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	p.commit(t, func(tx Tx) {
		for _, selector := range []scheduler.Selector{{}, {Kind: "close"}, {Tag: "a", Tenant: "b"}, {Tag: strings.Repeat("a", 129)}} {
			_, direct := s.Scheduler().CancelAll(ctx, selector)
			equal(t, "the scheduler refuses it", direct != nil, true)
			equal(t, "the refusal of a cancel-all", fmt.Sprint(errorOf(s.outbox.CancelAll(ctx, tx, selector))), direct.Error())
			equal(t, "the refusal of an erase-all", fmt.Sprint(errorOf(s.outbox.EraseAll(ctx, tx, selector))), direct.Error())
		}
		refused(t, "seal", errorOf(s.outbox.CancelAll(ctx, tx, ofAda, scheduler.Seal())))
		refused(t, "id", errorOf(s.outbox.CancelAll(ctx, tx, ofAda, scheduler.ID("one"))))
	})
	equal(t, "rows", p.count(t, "unless_outbox"), 0)
}

// The clock stands still, so only the outbox's stamps tell the rows apart.
func cancelAllCoversEarlierRows[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	testkit.Must(s.kind.Schedule(t.Context(), "direct", "direct", inAnHour, tagAda))(t)
	var receipt sqltx.Receipt
	p.commit(t, func(tx Tx) {
		for range 5 {
			s.schedule(t, tx, "before", "before", inAnHour, tagAda)
		}
		s.schedule(t, tx, "series", "series", scheduler.Every(time.Hour), forClinic)
		s.schedule(t, tx, "untagged", "untagged", inAnHour)
		s.schedule(t, tx, "another kind's", "another kind's", inAnHour, scheduler.Tags("b"))
		receipt = s.cancelAll(t, tx, ofAda)
		s.cancelAll(t, tx, scheduler.Selector{Tenant: "clinic", Kind: "close"})
		s.cancelAll(t, tx, scheduler.Selector{Tag: "b", Kind: "other"})
		s.schedule(t, tx, "after", "after", inAnHour, tagAda, forClinic)
	})
	p.run(t, `CREATE TABLE copied AS SELECT * FROM unless_outbox`)
	s.relay(t, sqltx.RelayResult{Sent: 12})
	p.run(t, `INSERT INTO unless_outbox (namespace, format, kind, action_key, command, written_at)
		SELECT namespace, format, kind, action_key, command, written_at FROM copied WHERE kind = ''`)
	s.Advance(time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(3 * time.Hour)
	s.wantRan(t, "untagged", "another kind's", "after")

	repeat := testkit.Must(s.Scheduler().CancelAll(t.Context(), ofAda, scheduler.IssuedAt(receipt.IssuedAt)))(t)
	equal(t, "the receipt leads to the finished operation", repeat.Done && repeat.Outcomes[action.Cancelled] > 0, true)
}

func overdueRowsLoseToACancelAll[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	// The cancel-all comes a batch after the first of them.
	const overdue = 205
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "due first", "due first", scheduler.After(time.Second), forClinic)
		s.schedule(t, tx, "series", "series", scheduler.Every(time.Hour), forClinic)
		for i := range overdue {
			s.schedule(t, tx, fmt.Sprint(i), "overdue", inAnHour, forClinic)
		}
	})
	s.Advance(time.Minute)
	p.commit(t, func(tx Tx) { s.cancelAll(t, tx, ofClinic) })
	s.Advance(2 * time.Hour)
	s.relay(t, sqltx.RelayResult{Sent: overdue + 3})
	s.Advance(2 * time.Hour)
	s.wantRan(t, "due first")
}

func coveredRowsWaitForACancelAll[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "covered", "covered", scheduler.After(time.Second), tagAda)
		s.schedule(t, tx, "untagged", "untagged", scheduler.After(time.Second))
		s.cancelAll(t, tx, ofAda)
		s.schedule(t, tx, "after", "after", scheduler.After(time.Second), tagAda)
	})
	p.run(t, `UPDATE unless_outbox SET attempts = 1, retry_at = $1 WHERE kind = ''`, s.Now().Add(time.Hour).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 2})
	problem := testkit.Must(s.outbox.Problems(t.Context(), 0))(t)[0]
	equal(t, "the operation", problem.Operation, sqltx.OperationCancelAll)
	equal(t, "the selector", problem.Selector, ofAda)
	s.Advance(time.Hour)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Hour)
	s.wantRan(t, "untagged", "after")
}

func eraseAllKeepsOtherActions[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "parked", "parked", scheduler.After(0), tagAda)
		s.schedule(t, tx, "another", "parked", scheduler.After(0), scheduler.Tags("patient:bob"))
	})
	s.Advance(8 * 24 * time.Hour)
	s.relay(t, sqltx.RelayResult{Parked: 2})

	adding := scheduler.Mode(action.ModeAdd)
	testkit.Must(s.kind.Schedule(ctx, "on the broker", "tagged", inAnHour, tagAda))(t)
	testkit.Must(s.kind.Schedule(ctx, "in the table", "replaced", inAnHour))(t)
	s.Advance(time.Second)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "on the broker", "untagged", scheduler.After(10*time.Minute), adding)
		s.schedule(t, tx, "in the table", "overdue", scheduler.After(0), tagAda)
		s.schedule(t, tx, "in the table", "untagged too", scheduler.After(20*time.Minute), adding)
		s.eraseAll(t, tx, ofAda)
		s.schedule(t, tx, "on the broker", "later, tagged", inAnHour, tagAda, adding)
	})
	s.relay(t, sqltx.RelayResult{Sent: 5, Dropped: 1})
	equal(t, "rows left", p.count(t, "unless_outbox"), 1)
	equal(t, "the key of that row", testkit.Must(s.outbox.Problems(ctx, 0))(t)[0].Key, "another")
	s.Advance(2 * time.Hour)
	s.wantRan(t, "untagged", "untagged too", "later, tagged")
	onlyAction(t, s.kind, "in the table")
}

func eraseAllTakesPayloadsWithoutTheBroker[Tx any](t *testing.T, p *pool[Tx]) {
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(broker.URL()))(t)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 1})
	outbox, _, inTx := openOutbox(t, p, s, sqltx.OutboxConfig{Logger: testkit.Logger(t)})
	conn.Close()
	p.commit(t, func(tx Tx) {
		// The matching rows lie beyond the first page that is searched.
		for range 1000 {
			testkit.Must(inTx.Schedule(t.Context(), tx, "another", "kept", inAnHour, forClinic))(t)
		}
		for _, key := range []string{"one", "one", "two"} {
			testkit.Must(inTx.Schedule(t.Context(), tx, key, "diagnosis", inAnHour, tagAda))(t)
		}
		testkit.Must(outbox.EraseAll(t.Context(), tx, scheduler.Selector{Tenant: "clinic", Kind: "other"}))(t)
		testkit.Must(outbox.EraseAll(t.Context(), tx, ofAda))(t)
	})
	contains(t, fmt.Sprint(errorOf(outbox.Relay(t.Context()))), "closed")
	equal(t, "rows left", p.count(t, "unless_outbox"), 1000+3+2)
	equal(t, "payloads left", p.count(t, "unless_outbox WHERE length(payload) > 0"), 1000)
}

func laterRowsWaitForAnEraseAll[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newShop(t, p), t.Context()
	started, release := make(chan struct{}), make(chan struct{})
	slow := testkit.Must(scheduler.Define[string](s.Scheduler(), "slow"))(t)
	testkit.Check(t, slow.Handle(func(context.Context, *scheduler.Job[string]) error {
		close(started)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	}))
	testkit.Must(slow.Schedule(ctx, "running", "", scheduler.After(0), tagAda))(t)
	testkit.Receive(t, started)
	slowInTx := testkit.Must(sqltx.Bind(s.outbox, slow))(t)
	p.commit(t, func(tx Tx) {
		s.eraseAll(t, tx, ofAda)
		testkit.Must(slowInTx.Schedule(ctx, tx, "running", "later", scheduler.After(24*time.Hour), tagAda))(t)
		s.schedule(t, tx, "unrelated", "unrelated", inAnHour)
	})
	s.relay(t, sqltx.RelayResult{Sent: 1, Failed: 1})
	contains(t, testkit.Must(s.outbox.Problems(ctx, 0))(t)[0].LastError, "has not finished")
	s.relay(t, sqltx.RelayResult{})
	close(release)
	s.Advance(time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Minute)
	equal(t, "the later action", onlyAction(t, slow, "running").State, action.StateWaiting)
}
