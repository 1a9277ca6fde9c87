package sqltx_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

var (
	benchStarts = flag.Int("starts", 300, "how many starts of each kind the benchmark of the wait measures")
	benchFlow   = flag.Int("flow", 200, "how many rows a second the steady flow writes")
	benchParked = flag.Int("parked", 100_000, "how many parked rows the table has")
)

// BenchmarkStartDelay takes turns between a kind that waits for the outbox and one that does not, on one scheduler.
func BenchmarkStartDelay(b *testing.B) {
	b.Run("idle", func(b *testing.B) { measureStartDelay(b, 0) })
	b.Run("steady flow", func(b *testing.B) { measureStartDelay(b, *benchFlow) })
}

func measureStartDelay(b *testing.B, flow int) {
	ctx := b.Context()
	db := testkit.Must(sql.Open("sqlite", strings.Replace(sqliteSource(b.TempDir()), "(off)", "(full)", 1)))(b)
	b.Cleanup(func() { testkit.Check(b, db.Close()) })
	s := testkit.Scheduler(b, testkit.Broker(b, embedded.Config{Sync: embedded.SyncAlways}).JetStream(), scheduler.Config{})
	outbox := testkit.Must(sqltx.NewOutbox(ctx, s, sqltx.SQLite(db), sqltx.OutboxConfig{}))(b)
	testkit.Must(db.ExecContext(ctx, `
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO unless_outbox (namespace, format, kind, action_key, command, written_at, attempts, parked)
		SELECT $2, 3, 'with', CAST(i AS BLOB), 'damaged', 0, 1, TRUE FROM n`, *benchParked, s.Namespace()))(b)

	lateness := make(chan time.Duration, 1)
	define := func(name string) *scheduler.Kind[string] {
		kind := testkit.Must(scheduler.Define[string](s, name))(b)
		testkit.Check(b, kind.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
			lateness <- s.Now().Sub(job.DueAt)
			return nil
		}))
		return kind
	}
	with, without := define("with"), define("without")
	bound := testkit.Must(sqltx.Bind(outbox, with))(b)
	testkit.Run(b, s.Run)
	testkit.Run(b, outbox.Run)
	if flow > 0 {
		testkit.Run(b, func(ctx context.Context) error { return writeSteadily(ctx, db, bound, flow) })
	}

	delays := make(map[*scheduler.Kind[string]][]time.Duration)
	for round := 0; b.Loop(); round++ {
		for i := range *benchStarts {
			for _, kind := range []*scheduler.Kind[string]{with, without} {
				testkit.Must(kind.Schedule(ctx, fmt.Sprint(round, "/", i), "", scheduler.After(20*time.Millisecond)))(b)
				delays[kind] = append(delays[kind], testkit.Receive(b, lateness))
			}
		}
	}
	median := func(kind *scheduler.Kind[string]) float64 {
		slices.Sort(delays[kind])
		return delays[kind][len(delays[kind])/2].Seconds() * 1000
	}
	b.ReportMetric(median(with), "ms-with")
	b.ReportMetric(median(without), "ms-without")
	b.ReportMetric(median(with)-median(without), "ms-added")
}

func writeSteadily(ctx context.Context, db *sql.DB, kind *sqltx.Kind[string, *sql.Tx], perSecond int) error {
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	writing := context.WithoutCancel(ctx)
	for i := 0; ctx.Err() == nil; i++ {
		<-ticker.C
		tx, err := db.BeginTx(writing, nil)
		if err != nil {
			return err
		}
		if _, err := kind.Schedule(writing, tx, fmt.Sprint("flow/", i), "", inAnHour); err != nil {
			_ = tx.Rollback()
			return err
		}
		if err := tx.Commit(); err != nil {
			return err
		}
	}
	return nil
}
