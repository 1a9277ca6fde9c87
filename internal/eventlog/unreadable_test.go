package eventlog_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

func TestNoCommandWritesAfterADamagedRecord(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	st, ctx := w.store(), t.Context()
	for _, key := range []string{"a", "b"} {
		w.execute(st, key, w.schedule("a", action.ModeAdd, time.Hour))
		testkit.AppendDamaged(t, w.js, st, kind, key)
		before := testkit.Must(w.log().Info(ctx))(t).State
		for _, command := range []rules.Command{
			w.schedule("b", "", 0), rules.Cancel{Stamp: rules.Stamp{IssuedAt: w.clock.Now()}}, rules.Reschedule{When: rules.After(0)}, rules.Erase{}, rules.Upkeep{},
		} {
			if _, _, err := st.Execute(ctx, kind, key, command); !errors.Is(err, eventlog.ErrDamaged) {
				t.Errorf("%s: %T gave %v", key, command, err)
			}
		}
		if after := testkit.Must(w.log().Info(ctx))(t).State; after.LastSeq != before.LastSeq || after.Msgs != before.Msgs {
			t.Errorf("%s: the log was changed", key)
		}
	}
	if notices := testkit.Must(w.js.Stream(ctx, "UNLESS_default_TIMERS"))(t).CachedInfo().State.Msgs; notices != 0 {
		t.Errorf("the refused erases left %d notices", notices)
	}
}

// tail follows shard 0 until the test ends.
func (w *world) tail(t *testing.T, st *eventlog.Store, after eventlog.Position) <-chan eventlog.Record {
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
	w := newWorld(t, "")
	st, ctx := w.store(), t.Context()
	w.execute(st, "damaged", w.schedule("a", "", time.Hour))
	first := w.execute(st, "second", w.schedule("a", "", time.Hour))
	testkit.AppendDamaged(t, w.js, st, kind, "damaged")
	second := testkit.AppendDamaged(t, w.js, st, kind, "second")
	testkit.Must(w.js.Publish(ctx, st.Namespace().LogPrefix(0)+"$log.floor", []byte{record.Format}))(t)
	w.execute(st, "other", w.schedule("a", "", time.Hour))

	record := testkit.Receive(t, w.tail(t, st, first.Position()))
	if record.Timeline.Key != "other" {
		t.Fatalf("the tail gave %q", record.Timeline.Key)
	}
	trouble := st.Namespace().Health
	counts, err := trouble.Counts(), trouble.Err()
	if counts[health.DamagedRecord] != 1 || !strings.Contains(fmt.Sprint(err), "damaged (shard 0, sequence ") {
		t.Errorf("the trouble is %v: %v", counts, err)
	}

	// A restarted reader goes on from there.
	restarted := w.store()
	w.execute(st, "later", w.schedule("a", "", time.Hour))
	record = testkit.Receive(t, w.tail(t, restarted, record.Position()))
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
	w := newWorld(t, "")
	st, log, ctx := w.store(), w.log(), t.Context()
	w.execute(st, "key", w.schedule("a", "", time.Hour))
	config := log.CachedInfo().Config
	config.MaxConsumers = 1
	testkit.Must(w.js.UpdateStream(ctx, config))(t)
	testkit.Must(log.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "other"}))(t)
	tries := testkit.Must(w.js.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE.>"))(t)

	records, trouble := w.tail(t, st, eventlog.Position{}), st.Namespace().Health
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
