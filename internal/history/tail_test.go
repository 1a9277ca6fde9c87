package history_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/health"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const kind = testkit.LogKind

func TestTailGivesEachRecordOnceInOrderAndWaitsForMore(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	st := w.Store()
	var written []eventlog.Record
	write := func(n int) {
		for range n {
			id := strconv.Itoa(len(written))
			written = append(written, w.Execute(st, strconv.Itoa(len(written)%7), w.Schedule(id, "", time.Hour)))
		}
	}
	const skipped = 5
	write(20)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	after, records, returned := written[skipped-1].Seq, make(chan eventlog.Record, 100), make(chan error, 1)
	go func() {
		returned <- history.Tail(ctx, st, 0, eventlog.Position{Seq: after}, func(record eventlog.Record) error {
			records <- record
			return nil
		})
	}()
	for next := skipped; next < 60; next++ {
		if next == len(written) {
			write(20)
		}
		record := testkit.Receive(t, records)
		if got, want := asJSON(t, record), asJSON(t, written[next]); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
		if id := strconv.Itoa(next); string(testkit.Must(history.Payload(ctx, st, record, id))(t)) != id {
			t.Fatalf("record %d has another's payload", next)
		}
	}
	cancel()
	if err := testkit.Receive(t, returned); !errors.Is(err, context.Canceled) || len(records) > 0 {
		t.Fatalf("Tail returned %v, after %d records too many", err, len(records))
	}
}

func TestTailEndsWithItsCallbacksErrorOrAClosedConnection(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	st, errEnough, calls := w.Store(), errors.New("enough"), 0
	w.Execute(st, "a", w.Schedule("a", "", 0))
	w.Execute(st, "b", w.Schedule("b", "", 0))
	refuse := func(eventlog.Record) error {
		calls++
		return errEnough
	}
	if err := history.Tail(t.Context(), st, 0, eventlog.Position{}, refuse); !errors.Is(err, errEnough) || calls != 1 {
		t.Errorf("Tail returned %v after %d calls", err, calls)
	}
	for _, shard := range []int{-1, st.Shards()} {
		if refusal, ok := errors.AsType[*action.InputError](history.Tail(t.Context(), st, shard, eventlog.Position{}, refuse)); !ok || refusal.Field != "shard" {
			t.Errorf("shard %d gave %v", shard, refusal)
		}
	}
	if err := history.Tail(t.Context(), st, 0, eventlog.Position{}, func(eventlog.Record) error {
		w.JS.Conn().Close()
		return nil
	}); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("Tail returned %v", err)
	}
}

// tail follows shard 0 until the test ends.
func tail(t *testing.T, st *eventlog.Store, after eventlog.Position) <-chan eventlog.Record {
	records := make(chan eventlog.Record, 16)
	testkit.Run(t, func(ctx context.Context) error {
		err := history.Tail(ctx, st, 0, after, func(record eventlog.Record) error {
			records <- record
			return nil
		})
		if ctx.Err() != nil {
			return nil
		}
		close(records)
		return err
	})
	return records
}

func TestTailSkipsAndReportsWhatItCannotRead(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	st, ctx := w.Store(), t.Context()
	w.Execute(st, "damaged", w.Schedule("a", "", time.Hour))
	first := w.Execute(st, "second", w.Schedule("a", "", time.Hour))
	testkit.AppendDamaged(t, w.JS, st, kind, "damaged")
	second := testkit.AppendDamaged(t, w.JS, st, kind, "second")
	testkit.Must(w.JS.Publish(ctx, st.Namespace().LogPrefix(0)+"$log.floor", []byte{record.Format}))(t)
	w.Execute(st, "other", w.Schedule("a", "", time.Hour))

	record := testkit.Receive(t, tail(t, st, first.Position()))
	if record.Timeline.Key != "other" {
		t.Fatalf("the tail gave %q", record.Timeline.Key)
	}
	trouble := st.Namespace().Health
	counts, err := trouble.Counts(), trouble.Err()
	if counts[health.DamagedRecord] != 1 || !strings.Contains(fmt.Sprint(err), "damaged (shard 0, sequence ") {
		t.Errorf("the trouble is %v: %v", counts, err)
	}

	// A restarted reader goes on from there.
	restarted := w.Store()
	w.Execute(st, "later", w.Schedule("a", "", time.Hour))
	record = testkit.Receive(t, tail(t, restarted, record.Position()))
	if record.Timeline.Key != "later" {
		t.Errorf("the restarted tail gave %q", record.Timeline.Key)
	}
	// A place may have been saved at a record before that was damaged.
	testkit.Must(history.End(ctx, st, 0, eventlog.Position{Seq: second, Op: "op"}))(t)

	// This is the position of an earlier release that could not read the second record.
	err = history.Tail(ctx, st, 0, eventlog.Position{Seq: record.Seq, Unread: "_2_2"}, func(eventlog.Record) error { return nil })
	if !errors.Is(err, eventlog.ErrAheadOfLog) {
		t.Errorf("a tail from where an earlier release had skipped to gave %v", err)
	}
}

func TestATailThatKeepsFailingIsTroubleUntilItRecovers(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	st, log, ctx := w.Store(), w.Stream(), t.Context()
	w.Execute(st, "key", w.Schedule("a", "", time.Hour))
	config := log.CachedInfo().Config
	config.MaxConsumers = 1
	testkit.Must(w.JS.UpdateStream(ctx, config))(t)
	testkit.Must(log.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "other"}))(t)
	tries := testkit.Must(w.JS.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE.>"))(t)

	records, trouble := tail(t, st, eventlog.Position{}), st.Namespace().Health
	for range 2 {
		testkit.Must(tries.NextMsg(testkit.Patience))(t)
	}
	if err := trouble.Err(); err != nil {
		t.Errorf("one failure is trouble: %v", err)
	}
	testkit.Eventually(t, "it is trouble", func() bool { return trouble.Counts()[health.Reader] == 1 })
	if err := trouble.Err(); !strings.Contains(err.Error(), "maximum consumers") {
		t.Errorf("the trouble is %v", err)
	}
	testkit.Check(t, log.DeleteConsumer(ctx, "other"))
	testkit.Receive(t, records)
	testkit.Check(t, trouble.Err())
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	return string(testkit.Must(json.Marshal(value))(t))
}
