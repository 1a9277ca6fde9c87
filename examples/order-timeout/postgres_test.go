//go:build postgres

package main

import (
	"database/sql"
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/test/testpostgres"
	"github.com/unless/unless/sqltx"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	source := testpostgres.Start(t)(t)
	db := testkit.Must(sql.Open("pgx", source))(t)
	defer db.Close()

	t.Run("the story leaves no table behind", func(t *testing.T) {
		demotest.Run(t, []string{"-postgres", source}, "order-1: closed", "refund -1500", "all as they should be")
		var tables int
		const count = `SELECT count(*) FROM pg_tables WHERE tablename IN ('orders', 'unless_outbox')`
		testkit.Check(t, db.QueryRowContext(t.Context(), count).Scan(&tables))
		if tables != 0 {
			t.Errorf("%d tables are left", tables)
		}
	})
	t.Run("a payment at the last moment cancels the closing", func(t *testing.T) {
		payAtTheLastMoment(t, db, sqltx.Postgres(db))
	})
}
