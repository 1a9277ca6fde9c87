package pgxtx_test

import (
	"context"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
	"github.com/unless/unless/sqltx/pgxtx"
)

// The service's own scheduler, kind and pool.
var (
	s    *scheduler.Scheduler
	kind *scheduler.Kind[struct{}]
	pool *pgxpool.Pool
)

func ExamplePostgres() {
	ctx := context.Background()
	outbox, err := sqltx.NewOutbox(ctx, s, pgxtx.Postgres(pool), sqltx.OutboxConfig{})
	if err != nil {
		log.Fatal(err)
	}
	closing, err := sqltx.Bind(outbox, kind)
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ('order-1', 'unpaid')`); err != nil {
			return err
		}
		_, err := closing.Schedule(ctx, tx, "order-1", struct{}{}, scheduler.After(30*time.Minute))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
