package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

type Order struct{ Cents int }

// An order and its timeout commit together, or not at all.
func ExampleOutbox() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()

	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
	kind := must(scheduler.Define[Order](s, "close"))
	closing := must(sqltx.Bind(outbox, kind))

	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, `INSERT INTO orders VALUES ('order-1', 'unpaid')`))
	must(closing.Schedule(ctx, tx, "order-1", Order{Cents: 4200}, scheduler.After(30*time.Minute)))
	check(tx.Commit())

	tx = must(db.BeginTx(ctx, nil))
	must(closing.Schedule(ctx, tx, "order-2", Order{Cents: 1500}, scheduler.After(30*time.Minute)))
	check(tx.Rollback())

	// A service keeps outbox.Run going in place of this.
	must(outbox.Relay(ctx))
	for _, key := range []string{"order-1", "order-2"} {
		fmt.Println(key, "has", len(must(kind.Timeline(ctx, key)).Actions))
	}
	// Output:
	// order-1 has 1
	// order-2 has 0
}

// A customer's rows and actions are erased together, or not at all.
func ExampleKind_Erase() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
	kind := must(scheduler.Define[Order](s, "close"))
	closing := must(sqltx.Bind(outbox, kind))
	must(db.ExecContext(ctx, `INSERT INTO orders VALUES ('order-1', 'unpaid')`))
	must(kind.Schedule(ctx, "order-1", Order{Cents: 4200}, scheduler.After(30*time.Minute)))

	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, `DELETE FROM orders WHERE id = 'order-1'`))
	must(closing.Erase(ctx, tx, "order-1"))
	check(tx.Commit())

	must(outbox.Relay(ctx))
	fmt.Println(len(must(kind.Timeline(ctx, "order-1")).Actions), "actions")
	// Output: 0 actions
}

func ExampleOutbox_CancelAll() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
	closing := must(sqltx.Bind(outbox, must(scheduler.Define[Order](s, "close"))))

	tx := must(db.BeginTx(ctx, nil))
	must(closing.Schedule(ctx, tx, "order-1", Order{Cents: 4200}, scheduler.After(time.Hour), scheduler.Tags("customer:7")))
	must(outbox.CancelAll(ctx, tx, scheduler.Selector{Tag: "customer:7"}, scheduler.Reason("account closed")))
	check(tx.Commit())

	fmt.Println(must(outbox.Relay(ctx)).Sent, "rows sent")
	// Output: 2 rows sent
}

// A subscription begins with a free month.
func ExampleKind_Skip() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
	kind := must(scheduler.Define[Order](s, "bill"))
	billing := must(sqltx.Bind(outbox, kind))
	first := time.Date(time.Now().Year()+2, time.March, 31, 9, 0, 0, 0, time.UTC)

	tx := must(db.BeginTx(ctx, nil))
	must(billing.Schedule(ctx, tx, "ada", Order{Cents: 900}, scheduler.EveryMonths(1, scheduler.From(first))))
	must(billing.Skip(ctx, tx, "ada", first))
	check(tx.Commit())

	must(outbox.Relay(ctx))
	fmt.Println(must(kind.Timeline(ctx, "ada")).Series.NextDueAt.Format("2 January"))
	// Output: 30 April
}

// A cancel that commits in time wins, though no relay runs.
func ExampleKind_Cancel() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
	kind := must(scheduler.Define[Order](s, "close"))
	closing := must(sqltx.Bind(outbox, kind))

	// The order was paid in its last minute, while the kind had no worker.
	placedAt := s.Now().Add(-time.Hour)
	paidAt := placedAt.Add(29 * time.Minute)
	placed := must(kind.Schedule(ctx, "order-1", Order{}, scheduler.After(30*time.Minute), scheduler.IssuedAt(placedAt)))
	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, `UPDATE orders SET status = 'paid' WHERE id = 'order-1'`))
	must(closing.Cancel(ctx, tx, "order-1", scheduler.IssuedAt(paidAt)))
	check(tx.Commit())

	check(kind.Handle(func(context.Context, *scheduler.Job[Order]) error { return nil }))
	fmt.Println(must(kind.Await(ctx, "order-1", placed.Action.ID)).State)
	// Output: cancelled
}

// A schedule that is older than the retention is stale. Its row is kept until someone decides.
func ExampleOutbox_Problems() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{Logger: slog.New(slog.DiscardHandler)}))
	closing := must(sqltx.Bind(outbox, must(scheduler.Define[Order](s, "close"))))

	tx := must(db.BeginTx(ctx, nil))
	must(closing.Schedule(ctx, tx, "order-1", Order{}, scheduler.After(time.Hour), scheduler.IssuedAt(s.Now().AddDate(0, -1, 0))))
	must(closing.Schedule(ctx, tx, "order-2", Order{}, scheduler.After(time.Hour)))
	check(tx.Commit())
	fmt.Printf("%+v\n", must(outbox.Relay(ctx)))

	for _, problem := range must(outbox.Problems(ctx, 0)) {
		if problem.Parked {
			fmt.Println(problem.Operation, problem.Key, problem.LastError)
			must(outbox.Discard(ctx, problem.Row))
		}
	}
	// Output:
	// {Sent:1 TooLate:0 Failed:0 Parked:1 Dropped:0}
	// schedule order-1 stale: the stamp is older than the retention or than what the key remembers, so nothing was scheduled
}

// The handler's SQL takes effect once, though the action is delivered twice.
func ExampleHandler() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()

	inbox := must(sqltx.NewInbox(ctx, s, sqltx.SQLite(db), sqltx.InboxConfig{}))
	credit := sqltx.Handler(inbox, func(ctx context.Context, tx *sql.Tx, job *scheduler.Job[Order]) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2)`, job.Key, job.Payload.Cents)
		return err
	})

	kind := must(scheduler.Define[Order](s, "credit"))
	check(kind.Handle(func(ctx context.Context, job *scheduler.Job[Order]) error {
		if err := credit(ctx, job); err != nil || job.Attempt > 1 {
			return err
		}
		return errors.New("as if the process had died after the commit")
	}, scheduler.Backoff(time.Millisecond, time.Millisecond)))
	made := must(kind.Schedule(ctx, "order-1", Order{Cents: 4200}, scheduler.After(0)))
	final := must(kind.Await(ctx, "order-1", made.Action.ID))

	var cents int
	check(db.QueryRowContext(ctx, `SELECT SUM(cents) FROM ledger`).Scan(&cents))
	fmt.Println(final.Attempt, "attempts credited", cents)
	// Output: 2 attempts credited 4200
}

// The inbox takes any key, such as the id of an event from another service.
func ExampleInbox_Once() {
	ctx := context.Background()
	s, db, stop := start()
	defer stop()
	inbox := must(sqltx.NewInbox(ctx, s, sqltx.SQLite(db), sqltx.InboxConfig{}))

	for range 2 {
		first := must(inbox.Once(ctx, "event:7", func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO ledger VALUES ('order-1', 4200)`)
			return err
		}))
		fmt.Println("applied:", first)
	}
	fmt.Println("pruned:", must(inbox.Prune(ctx)))
	// Output:
	// applied: true
	// applied: false
	// pruned: 0
}

// start gives an example a running scheduler and a database.
func start() (s *scheduler.Scheduler, db *sql.DB, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "unless-example"))
	broker := must(embedded.Start(ctx, embedded.Config{Dir: dir + "/broker", Sync: embedded.SyncInterval}))
	s = must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{Logger: slog.New(slog.DiscardHandler)}))
	db = must(sql.Open("sqlite", dir+"/shop.db?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)"))
	must(db.ExecContext(ctx, `CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT); CREATE TABLE ledger (order_id TEXT, cents INTEGER)`))
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	return s, db, func() {
		cancel()
		check(<-stopped)
		check(db.Close())
		check(broker.Close())
		check(os.RemoveAll(dir))
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
