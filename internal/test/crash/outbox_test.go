//go:build fault

package crash

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

var outboxOrders = flag.Int("outbox-orders", 4000, "how many orders go through the outbox while the worker is down")

func init() {
	// The order's text names the database. The key "relay" also asks for Run.
	newerVerbs["open outbox"] = func(ctx context.Context, s *scheduler.Scheduler, o order) report {
		db := must(sql.Open("sqlite", o.Text))
		db.SetMaxOpenConns(8)
		outbox := must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))
		must(sqltx.Bind(outbox, must(scheduler.Define[string](s, kindName))))
		if o.Key == "relay" {
			go func() { must(0, outbox.Run(ctx)) }()
		}
		return report{Number: o.Number}
	}
}

// outboxShop writes orders to an outbox, and handles none.
type outboxShop struct {
	*client
	source string
	db     *sql.DB
	outbox *sqltx.Outbox[*sql.Tx]
	inTx   *sqltx.Kind[string, *sql.Tx]
}

func openOutboxShop(t *testing.T, url string) *outboxShop {
	const settings = "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)"
	shop := &outboxShop{client: connect(t, url), source: filepath.Join(t.TempDir(), "shop.db") + settings}
	shop.db = testkit.Must(sql.Open("sqlite", shop.source))(t)
	shop.db.SetMaxOpenConns(8)
	t.Cleanup(func() { testkit.Check(t, shop.db.Close()) })
	config := sqltx.OutboxConfig{SendTimeout: testkit.Patience}
	shop.outbox = testkit.Must(sqltx.NewOutbox(t.Context(), shop.s, sqltx.SQLite(shop.db), config))(t)
	shop.inTx = testkit.Must(sqltx.Bind(shop.outbox, shop.kind))(t)
	return shop
}

func (s *outboxShop) place(keys []string, at time.Time) {
	tx := testkit.Must(s.db.BeginTx(s.t.Context(), nil))(s.t)
	for _, key := range keys {
		options := []scheduler.ScheduleOption{scheduler.ID(key), scheduler.IssuedAt(at)}
		testkit.Must(s.inTx.Schedule(s.t.Context(), tx, key, key, scheduler.After(30*time.Minute), options...))(s.t)
	}
	testkit.Check(s.t, tx.Commit())
}

func (s *outboxShop) pay(keys []string, at time.Time) {
	tx := testkit.Must(s.db.BeginTx(s.t.Context(), nil))(s.t)
	for _, key := range keys {
		testkit.Must(s.inTx.Cancel(s.t.Context(), tx, key, scheduler.IssuedAt(at)))(s.t)
	}
	testkit.Check(s.t, tx.Commit())
}

func (s *outboxShop) backlog() sqltx.Backlog {
	return testkit.Must(s.outbox.Backlog(s.t.Context()))(s.t)
}

func (s *outboxShop) wantCancelled(keys []string) {
	var reads errgroup.Group
	reads.SetLimit(64)
	for _, key := range keys {
		reads.Go(func() error {
			last, err := s.s.Store().Last(s.t.Context(), kindName, key)
			if closing, _ := last.Action(key); err == nil && closing.State != action.StateCancelled {
				err = fmt.Errorf("%s is paid, and its closing is %q", key, closing.State)
			}
			return err
		})
	}
	testkit.Check(s.t, reads.Wait())
}

// Half of the orders reach the broker before the relay stops. Only the wait protects
// those: a relay gives the others a grace, when it finds their cancels behind them.
func TestOrdersThroughTheOutboxCloseOnlyIfUnpaid(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Idle: true, Lease: 3 * time.Second}
	config.URL = start(t, nodeConfig{Dir: t.TempDir(), Sync: embedded.SyncInterval, Idle: true, Lease: config.Lease}).url
	shop := openOutboxShop(t, config.URL)
	orders := keysOf("order", *outboxOrders)
	var paid []string
	isPaid := make(map[string]bool)
	for i := 0; i < len(orders); i += 2 {
		paid, isPaid[orders[i]] = append(paid, orders[i]), true
	}
	placedAt := time.Now().Add(-time.Hour)
	shop.place(orders[:len(orders)/2], placedAt)
	testkit.Must(shop.outbox.Relay(t.Context()))(t)
	shop.place(orders[len(orders)/2:], placedAt)
	shop.pay(paid, placedAt.Add(29*time.Minute))

	var workers []*process
	open := func(role string) *process {
		worker := start(t, config)
		workers = append(workers, worker)
		worker.ask(order{Verb: "open outbox", Key: role, Text: shop.source})
		return worker
	}
	countClosed := func() int {
		closed, wrongly := make(map[string]bool), 0
		for _, worker := range workers {
			for _, r := range worker.ran() {
				if isPaid[r.Key] && !closed[r.Key] {
					wrongly++
				}
				closed[r.Key] = true
			}
		}
		if wrongly > 0 {
			t.Fatalf("%d paid orders were closed", wrongly)
		}
		return len(closed)
	}

	// These have no relay in Run, so all that they send is the catch-up of a start.
	for i := range 3 {
		victim := open("worker")
		killed := shop.at(moment{"catching up", recordSubjects, max(len(orders)/5, 1), 0}, victim.kill)
		victim.run()
		testkit.Receive(t, killed)
		closed, left := countClosed(), shop.backlog().Waiting
		if left == 0 {
			t.Fatalf("the catch-up was done before kill %d; raise -outbox-orders", i+1)
		}
		t.Logf("kill %d left %d rows, with %d orders closed", i+1, left, closed)
	}
	open("worker").run()
	open("relay").run()

	unpaid := len(orders) - len(paid)
	progress := func() [2]int { return [2]int{countClosed(), shop.backlog().Waiting} }
	for last := progress(); last != [2]int{unpaid, 0}; last = progress() {
		testkit.Eventually(t, fmt.Sprintf("it gets beyond %d closed orders and %d rows", last[0], last[1]), func() bool {
			time.Sleep(100 * time.Millisecond) // Each look reads the whole table, which would slow the workers.
			return progress() != last
		})
	}
	shop.wantCancelled(paid)
	if backlog := shop.backlog(); backlog != (sqltx.Backlog{}) {
		t.Fatalf("the outbox is left with %+v", backlog)
	}
	t.Logf("all %d unpaid orders were closed, and none of the %d paid ones", unpaid, len(paid))
}
