package projections_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// A table of events, saved in one transaction with its checkpoint.
func ExampleProjection() {
	ctx, s, stop := openExample()
	defer stop()
	db := must(sql.Open("sqlite", ":memory:"))
	defer db.Close()
	db.SetMaxOpenConns(1)
	must(db.ExecContext(ctx, `
		CREATE TABLE events (key TEXT, type TEXT);
		CREATE TABLE checkpoint (place TEXT);
		INSERT INTO checkpoint VALUES ('')`))

	apply := func(ctx context.Context, batch projections.Batch) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		for _, record := range batch.Records {
			for _, event := range record.Events {
				if _, err := tx.ExecContext(ctx, `INSERT INTO events VALUES (?, ?)`, record.Key, event.Type); err != nil {
					return err
				}
			}
		}
		if _, err := tx.ExecContext(ctx, `UPDATE checkpoint SET place = ?`, batch.Checkpoint); err != nil {
			return err
		}
		return tx.Commit()
	}
	projection := must(projections.New(s.Store(), projections.Config{Apply: apply}))
	var from projections.Checkpoint
	check(db.QueryRowContext(ctx, `SELECT place FROM checkpoint`).Scan(&from))
	go func() { check(projection.Run(ctx, from)) }()

	expire := must(scheduler.Define[string](s, "expire"))
	must(expire.Schedule(ctx, "res-42", "seat 7A", scheduler.After(time.Hour)))
	must(expire.Cancel(ctx, "res-42"))

	check(projection.Sync(ctx))
	var history string
	check(db.QueryRowContext(ctx, `SELECT group_concat(type, ', ' ORDER BY rowid) FROM events WHERE key = 'res-42'`).Scan(&history))
	fmt.Println(history)
	// Output: TaskScheduled, TaskCancelled
}

// A cancel overtakes its schedule. A group hears when the two meet.
func ExampleGroup() {
	ctx, s, stop := openExample()
	defer stop()
	heard := make(chan string, 1)

	group := must(projections.NewGroup(s.Store(), projections.GroupConfig{
		Name:  "notifier",
		Kinds: []string{"send"},
		Types: []action.EventType{action.TaskCancelled},
		Handle: func(ctx context.Context, event *projections.Event) error {
			heard <- event.Key + " is cancelled: " + event.Reason
			return nil
		},
	}))
	go func() { check(group.Run(ctx)) }()

	send := must(scheduler.Define[string](s, "send"))
	fmt.Println(must(send.Cancel(ctx, "mail-7", scheduler.ID("x1"), scheduler.Reason("undo"))).Outcome)
	must(send.Schedule(ctx, "mail-7", "hello", scheduler.After(time.Hour), scheduler.ID("x1")))
	fmt.Println(<-heard)
	// Output:
	// registered
	// mail-7 is cancelled: undo
}

func ExampleStats() {
	ctx, s, stop := openExample()
	defer stop()
	expire := must(scheduler.Define[string](s, "expire"))
	must(expire.Schedule(ctx, "res-1", "", scheduler.At(time.Now().Add(-time.Hour))))
	must(expire.Schedule(ctx, "res-2", "", scheduler.After(time.Hour)))

	stats := must(projections.NewStats(s.Store(), projections.StatsConfig{}))
	go func() { check(stats.Run(ctx)) }()

	for _, f := range must(stats.Read(ctx)) {
		fmt.Printf("%s: %d waiting, %d overdue, the oldest by %s\n",
			f.Kind, f.Counts[action.StateWaiting], f.Backlog, f.BacklogAge.Round(time.Hour))
	}
	// Output: expire: 2 waiting, 1 overdue, the oldest by 1h0m0s
}

func openExample() (_ context.Context, _ *scheduler.Scheduler, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	dir := must(os.MkdirTemp("", "projections"))
	broker := must(embedded.Start(ctx, embedded.Config{Dir: dir}))
	return ctx, must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{})), func() {
		cancel()
		check(errors.Join(broker.Close(), os.RemoveAll(dir)))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
