package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/sqltx"
)

// store is the database of one run, which leaves nothing behind.
type store struct {
	db       *sql.DB
	database sqltx.Database[*sql.Tx]
	close    func() error
}

func openStore(ctx context.Context, broker *demo.Broker, postgres string) (store, error) {
	if postgres != "" {
		return openPostgres(ctx, postgres, broker.Namespace)
	}
	const writersWait = "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)"
	db, err := sql.Open("sqlite", filepath.Join(broker.Dir, "shop.db")+writersWait)
	if err != nil {
		return store{}, err
	}
	return store{db: db, database: sqltx.SQLite(db), close: db.Close}, nil
}

// openPostgres keeps the run's tables in a new schema, so that they meet none of the database's own.
func openPostgres(ctx context.Context, url, name string) (store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return store{}, fmt.Errorf("read -postgres: %w", err)
	}
	quoted := pgx.Identifier{name}.Sanitize()
	config.RuntimeParams["search_path"] = quoted
	db := stdlib.OpenDB(*config)
	if _, err := db.ExecContext(ctx, `CREATE SCHEMA `+quoted); err != nil {
		return store{}, errors.Join(fmt.Errorf("make a schema in the -postgres database: %w", err), db.Close())
	}
	remove := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		_, err := db.ExecContext(ctx, `DROP SCHEMA `+quoted+` CASCADE`)
		return errors.Join(err, db.Close())
	}
	return store{db: db, database: sqltx.Postgres(db), close: remove}, nil
}
