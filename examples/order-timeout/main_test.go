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

func TestAPaidOrderStaysOpenWhileItsCancelIsStuckInTheOutbox(t *testing.T) {
	t.Parallel()
	ctx, env := t.Context(), schedulertest.New(t, schedulertest.Config{})
	db := testkit.Must(sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")))(t)
	defer db.Close()
	shop := testkit.Must(NewShop(ctx, env.Scheduler(), db))(t)

	testkit.Must(shop.Receive(ctx, Event{ID: "1", Type: "placed", Subject: "order", At: env.Now()}))(t)
	testkit.Must(shop.outbox.Relay(ctx))(t)
	testkit.Must(shop.Receive(ctx, Event{ID: "2", Type: "paid", Subject: "order", At: env.Now()}))(t)
	env.Advance(2 * payWithin)
	if result := testkit.Must(shop.outbox.Relay(ctx))(t); result != (sqltx.RelayResult{Sent: 1, TooLate: 1}) {
		t.Errorf("the relay did %+v, want one cancel that is too late", result)
	}
	testkit.Check(t, check(ctx, shop, "close", orderStatus, ending{"order", "completed", "paid"}))
}
