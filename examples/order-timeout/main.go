// Order-timeout is a shop that closes unpaid orders, settles fulfilled ones in
// steps, and launches and takes down listings. Its events come twice and out of
// order, and its SQLite database and its actions never disagree.
//
//	go run ./examples/order-timeout
package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

// Times are scaled down. A real shop has time.Minute and 24 * time.Hour here.
const (
	minute = 100 * time.Millisecond
	day    = 500 * time.Millisecond
)

func main() { demo.Main(run) }

func run(ctx context.Context, broker *demo.Broker) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	db, err := sql.Open("sqlite", filepath.Join(broker.Dir, "shop.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: broker.Namespace})
	if err != nil {
		return err
	}
	shop, err := NewShop(ctx, s, db)
	if err != nil {
		return err
	}
	return tell(ctx, shop)
}
