// Reservation-hold releases seats that were held and not confirmed, without
// overrunning a booking API that takes 20 requests a second. A hold's countdown
// stops while its customer pays.
//
//	go run ./examples/reservation-hold                tells the story, and checks it
//	go run ./examples/reservation-hold -holds 12000   the full campaign: 10 minutes
//
// The code to copy is in holds.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"path/filepath"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

func main() {
	burst := flag.Int("holds", 60, "how many holds expire at once")
	demo.Main(func(ctx context.Context, broker *demo.Broker) error { return run(ctx, broker, *burst) })
}

func run(ctx context.Context, broker *demo.Broker, burst int) error {
	if burst < 1 || burst > 100_000 {
		return fmt.Errorf("-holds must be 1 to 100000, not %d", burst)
	}
	db, err := openDatabase(broker.Dir)
	if err != nil {
		return err
	}
	defer db.Close()
	api := newBookingAPI()
	server := httptest.NewServer(api)
	defer server.Close()

	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: broker.Namespace})
	if err != nil {
		return err
	}
	holds, err := NewHolds(ctx, db, s, &BookingClient{URL: server.URL})
	if err != nil {
		return err
	}
	stop := demo.Start(ctx, s.Run)
	if err = tellStory(ctx, s, holds, api); err == nil {
		err = campaign(ctx, s, holds, api, burst)
	}
	return errors.Join(err, stop())
}

func openDatabase(dir string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", filepath.Join(dir, "holds.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)")
	if err == nil {
		db.SetMaxOpenConns(1) // SQLite has one writer at a time.
	}
	return db, err
}
