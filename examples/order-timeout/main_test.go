package main

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	t.Parallel()
	demotest.RunBothWays(t, nil, "order-1: closed", "refund -1500", "lamp: from draft to live", "all as they should be")
}

func TestAPaymentAtTheLastMomentCancelsTheClosingWithNoRelay(t *testing.T) {
	t.Parallel()
	db := testkit.Must(sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")))(t)
	defer db.Close()
	payAtTheLastMoment(t, db, sqltx.SQLite(db))
}

func payAtTheLastMoment(t *testing.T, db *sql.DB, database sqltx.Database[*sql.Tx]) {
	ctx, env := t.Context(), schedulertest.New(t, schedulertest.Config{})
	shop := testkit.Must(NewShop(ctx, env.Scheduler(), db, database))(t)

	testkit.Must(shop.Receive(ctx, Event{ID: "1", Type: "placed", Subject: "order", At: env.Now()}))(t)
	testkit.Must(shop.Receive(ctx, Event{ID: "3", Type: "placed", Subject: "unpaid", At: env.Now()}))(t)
	testkit.Must(shop.outbox.Relay(ctx))(t)
	env.Advance(payWithin - 1)
	testkit.Must(shop.Receive(ctx, Event{ID: "2", Type: "paid", Subject: "order", At: env.Now()}))(t)
	env.Advance(2 * payWithin)
	testkit.Check(t, check(ctx, shop, "close", orderStatus,
		ending{"order", "cancelled", "paid"}, ending{"unpaid", "completed", "closed"}))
}
