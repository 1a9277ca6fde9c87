// Order-timeout is a shop that closes unpaid orders, settles fulfilled ones in
// steps, and launches and takes down listings. Its events come twice and out of
// order, and its SQL database and its actions never disagree.
//
//	go run ./examples/order-timeout
//	go run ./examples/order-timeout -postgres postgres://localhost/shop
package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

// Times are scaled down. A real shop has time.Minute and 24 * time.Hour here.
const (
	minute = 100 * time.Millisecond
	day    = 500 * time.Millisecond
)

func main() {
	postgres := flag.String("postgres", "", "use the PostgreSQL at this `URL` in place of SQLite")
	demo.Main(func(ctx context.Context, broker *demo.Broker) error { return run(ctx, broker, *postgres) })
}

func run(ctx context.Context, broker *demo.Broker, postgres string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	store, err := openStore(ctx, broker, postgres)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.close()) }()
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: broker.Namespace})
	if err != nil {
		return err
	}
	shop, err := NewShop(ctx, s, store.db, store.database)
	if err != nil {
		return err
	}
	return tell(ctx, shop)
}
