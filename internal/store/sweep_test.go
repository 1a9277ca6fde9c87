package store_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/store"
	"github.com/unless/unless/internal/testkit"
)

// removals is what a sweep asked of the broker.
type removals struct {
	deleted []uint64
	// bySubject counts the purges and searches, which may visit the whole log.
	bySubject int
}

func (w *world) watchSweep(st *store.Store, key string, command rules.Command) (asked removals) {
	w.t.Helper()
	requests := make(chan *nats.Msg, 4096)
	sub := testkit.Must(w.js.Conn().ChanSubscribe("$JS.API.>", requests))(w.t)
	w.execute(st, key, command)
	testkit.Check(w.t, w.js.Conn().Flush())
	testkit.Check(w.t, sub.Unsubscribe())
	for range len(requests) {
		switch msg := <-requests; {
		case strings.Contains(msg.Subject, ".PURGE.") || strings.Contains(string(msg.Data), "next_by_subj"):
			asked.bySubject++
		case strings.Contains(msg.Subject, ".MSG.DELETE."):
			var request struct {
				Seq uint64 `json:"seq"`
			}
			testkit.Check(w.t, json.Unmarshal(msg.Data, &request))
			asked.deleted = append(asked.deleted, request.Seq)
		}
	}
	return asked
}

func (w *world) pass(d time.Duration) { w.clock.Set(w.clock.Now().Add(d)) }

func (w *world) wantRecords(want uint64) {
	w.t.Helper()
	if got := w.log().CachedInfo().State.Msgs; got != want {
		w.t.Fatalf("the log has %d records, want %d", got, want)
	}
}

func TestAShortHistoryIsRemovedOldestFirstWithNoWalkOfTheLog(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	st := w.store()
	sweep := func(command rules.Command, want ...uint64) {
		t.Helper()
		if asked := w.watchSweep(st, "key", command); asked.bySubject != 0 || !slices.Equal(asked.deleted, want) {
			t.Fatalf("the sweep made %d requests by subject and deleted %v, want none and %v", asked.bySubject, asked.deleted, want)
		}
	}
	w.complete(st, "key")
	w.pass(time.Hour)
	w.complete(st, "key")
	w.pass(st.Retention() - time.Minute)
	sweep(rules.Upkeep{}, 1, 2, 3)
	w.pass(time.Hour)
	sweep(rules.Upkeep{}, 4, 5, 6, 7, 8)
	w.wantRecords(0)

	w.complete(st, "key")
	sweep(rules.Erase{}, 9, 10, 11)
	w.wantRecords(1)
}

func TestALongHistoryIsPurged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	st := w.store()
	for range 50 {
		w.pass(time.Second)
		w.complete(st, "key")
	}
	w.pass(2 * st.Retention())
	if asked := w.watchSweep(st, "key", rules.Upkeep{}); asked.bySubject != 1 || len(asked.deleted) != 0 {
		t.Fatalf("the sweep asked for %+v, want one purge", asked)
	}
	w.wantRecords(0)
}

func TestARecordBehindAGapDoesNotOutliveItsTimeline(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(w *world, st *store.Store){
		"retention": func(w *world, st *store.Store) {
			w.execute(st, "key", rules.Cancel{IssuedAt: w.clock.Now(), Unstamped: true})
			w.pass(2 * st.Retention())
			w.execute(st, "key", rules.Upkeep{})
			w.wantRecords(0)
		},
		"erase": func(w *world, st *store.Store) {
			w.execute(st, "key", rules.Erase{})
			w.wantRecords(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			st := w.store()
			w.execute(st, "key", w.schedule("far", action.ModeAdd, 10*st.Retention()))
			w.execute(st, "key", w.schedule("soon", action.ModeAdd, time.Minute))
			w.execute(st, "key", rules.Cancel{ID: "soon", IssuedAt: w.clock.Now(), Unstamped: true})
			w.pass(2 * st.Retention())
			last := w.execute(st, "key", rules.Upkeep{})
			w.wantRecords(2)
			if payload := testkit.Must(st.Payload(t.Context(), last, "far"))(t); string(payload) != "far" {
				t.Fatalf("the waiting action has the payload %q", payload)
			}
			end(w, st)
		})
	}
}

// interrupted is a real connection that lets the test act just after the answer to a count.
type interrupted struct {
	jetstream.JetStream
	afterCount chan func()
}

type interruptedLog struct {
	jetstream.Stream
	afterCount chan func()
}

func (i interrupted) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	log, err := i.JetStream.Stream(ctx, name)
	return interruptedLog{log, i.afterCount}, err
}

func (l interruptedLog) Info(ctx context.Context, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := l.Stream.Info(ctx, options...)
	if len(options) > 0 && len(l.afterCount) > 0 {
		(<-l.afterCount)()
	}
	return info, err
}

func TestASweepSparesAnotherKeyThatTookItsSequenceDuringAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	other := w.store()
	js := interrupted{w.js, make(chan func(), 1)}
	st := (&world{t: t, js: js, clock: w.clock}).store()
	w.complete(st, "key")
	w.pass(2 * st.Retention())

	js.afterCount <- func() {
		config := w.log().CachedInfo().Config
		testkit.Check(t, js.DeleteStream(t.Context(), config.Name))
		testkit.Must(js.CreateStream(t.Context(), config))(t)
		for _, key := range []string{"a", "b", "c", "d"} {
			w.execute(other, key, w.schedule(key, "", time.Hour))
		}
		testkit.Check(t, js.Conn().ForceReconnect())
		testkit.Eventually(t, "the connection is back", func() bool { return js.Conn().Stats().Reconnects > 0 && js.Conn().IsConnected() })
	}
	w.execute(st, "key", rules.Upkeep{})
	w.wantRecords(4)
}
