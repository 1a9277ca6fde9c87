package sqltx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// No relay runs until long after the fire times, and other rows lie between each schedule and its end.
func overdueWaitsForItsCancel[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	const between = 10
	p.commit(t, func(tx Tx) {
		for _, key := range []string{"cancelled", "replaced", "spared"} {
			s.schedule(t, tx, key, key, scheduler.After(time.Minute))
			for i := range between {
				s.cancel(t, tx, key, scheduler.ID(fmt.Sprint("another-", i)))
			}
		}
		s.cancel(t, tx, "cancelled")
		s.schedule(t, tx, "replaced", "replacement", scheduler.After(2*time.Minute))
	})
	s.Advance(time.Hour)

	// These two are held back, as if the relay had died just before them.
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq > $2`, s.Now().Add(time.Second).UnixMicro(), 3*(between+1))
	s.relay(t, sqltx.RelayResult{Sent: 3 * (between + 1)})
	s.Advance(time.Second)
	s.wantRan(t, "spared")
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(0)
	s.wantRan(t, "spared", "replacement")
	s.Advance(time.Hour)
	s.wantRan(t, "spared", "replacement")
}

func lateCancel[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "bare", "bare", scheduler.After(time.Minute))
		s.schedule(t, tx, "graced", "graced", scheduler.After(time.Minute), scheduler.Grace(time.Minute))
	})
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(59 * time.Second)
	p.commit(t, func(tx Tx) { s.cancel(t, tx, "bare"); s.cancel(t, tx, "graced") })
	s.Advance(30 * time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 2, TooLate: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "bare")
	contains(t, s.log.String(), "level=WARN", "came too late", "key=bare")
}

func severalRelays[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	var stops []func()
	for range 3 {
		relay, _, _ := openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{PollInterval: time.Millisecond, SendTimeout: testkit.Patience, Logger: s.log.logger()})
		stops = append(stops, testkit.Run(t, relay.Run))
	}
	var want []string
	for round := range 4 {
		p.commit(t, func(tx Tx) {
			for i := range 110 {
				key := fmt.Sprint(round, "/", i)
				if i%2 == 0 {
					s.schedule(t, tx, key, key, scheduler.After(time.Hour))
					s.cancel(t, tx, key)
				} else {
					s.cancel(t, tx, key)
					s.schedule(t, tx, key, key, scheduler.After(time.Hour))
					want = append(want, key)
				}
			}
		})
	}
	testkit.Eventually(t, "the outbox is empty", func() bool { return p.count(t, "unless_outbox") == 0 })
	for _, stop := range stops {
		stop()
	}
	s.Advance(time.Hour)
	s.wantRan(t, want...)
	equal(t, "the log", s.log.String(), "")
}

// A key remembers 16 settled actions, so the broker calls most of these repeats stale.
func repeatOfABusyKey[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	const rows = 24
	p.commit(t, func(tx Tx) {
		for i := range rows {
			s.schedule(t, tx, "draft", fmt.Sprint(i), scheduler.After(time.Hour))
		}
	})
	p.run(t, `CREATE TABLE copy AS SELECT * FROM unless_outbox`)
	s.relay(t, sqltx.RelayResult{Sent: rows})
	s.Advance(time.Hour)
	p.run(t, insertCopy+` ORDER BY seq`)
	s.relay(t, sqltx.RelayResult{Sent: rows})
	s.Advance(time.Hour)
	s.wantRan(t, fmt.Sprint(rows-1))
}

func slowRelayDeletesNoNewerRow[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "old", "old", scheduler.After(0))
		s.cancel(t, tx, "old")
	})
	// The slow relay logs the late cancel between its sends and its delete.
	slow, _, _ := openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{Logger: onLog(func() {
		s.relay(t, sqltx.RelayResult{Sent: 2, TooLate: 1})
		p.commit(t, func(tx Tx) { s.schedule(t, tx, "new", "new", scheduler.After(0)) })
	}).logger()})
	testkit.Must(slow.Relay(t.Context()))(t)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(0)
	s.wantRan(t, "old", "new")
}

func staleRowIsParked[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	ctx := t.Context()
	var old sqltx.Receipt
	p.commit(t, func(tx Tx) { old = s.schedule(t, tx, "a\x00", "old", scheduler.After(30*24*time.Hour)) })
	s.Advance(8 * 24 * time.Hour)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a\x00", "new", scheduler.After(0)) })
	equal(t, "a healthy row is discarded", testkit.Must(s.outbox.Discard(ctx, 2))(t), false)
	s.relay(t, sqltx.RelayResult{Sent: 1, Parked: 1})
	s.Advance(time.Hour)
	s.relay(t, sqltx.RelayResult{})
	s.wantRan(t, "new")

	contains(t, s.log.String(), "level=ERROR", "can never be sent", "stale")
	equal(t, "the backlog", testkit.Must(s.outbox.Backlog(ctx))(t), sqltx.Backlog{Parked: 1})
	problems := testkit.Must(s.outbox.Problems(ctx, 0))(t)
	equal(t, "problems", len(problems), 1)
	problem := problems[0]
	equal(t, "the receipt", problem.Receipt, old)
	equal(t, "the row", fmt.Sprintf("%s %s %q %s %d %t", problem.Operation, problem.Kind, problem.Key, problem.Payload, problem.Attempts, problem.Parked),
		`schedule close "a\x00" "old" 1 true`)
	contains(t, problem.LastError, "stale", "retention")

	equal(t, "discarded", testkit.Must(s.outbox.Discard(ctx, problem.Row))(t), true)
	equal(t, "discarded again", testkit.Must(s.outbox.Discard(ctx, problem.Row))(t), false)
	equal(t, "rows left", p.count(t, "unless_outbox"), 0)
}

// There are more of them than a batch or a page holds, and all come first.
func damagedRowsBlockNoOther[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	const damaged = 205
	p.commit(t, func(tx Tx) {
		for range damaged {
			s.schedule(t, tx, "a", "damaged", scheduler.After(0))
		}
	})
	p.run(t, `UPDATE unless_outbox SET kind = 'no such kind' WHERE seq = 1`)
	p.run(t, `UPDATE unless_outbox SET payload = $1 WHERE seq = 2`, []byte("{"))
	p.run(t, `UPDATE unless_outbox SET command = '{"operation":"shred"}' WHERE seq = 3`)
	p.run(t, `UPDATE unless_outbox SET command = '{"operation":"erase"}', format = 2 WHERE seq = 4`)
	p.run(t, `UPDATE unless_outbox SET command = 'cut sho' WHERE seq > 4`)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "sound", scheduler.After(0)) })
	s.relay(t, sqltx.RelayResult{Sent: 1, Parked: damaged})
	s.Advance(0)
	s.wantRan(t, "sound")

	var all []sqltx.Problem
	for page := testkit.Must(s.outbox.Problems(t.Context(), 0))(t); len(page) > 0 && len(all) <= damaged; {
		all = append(all, page...)
		page = testkit.Must(s.outbox.Problems(t.Context(), page[len(page)-1].Row))(t)
	}
	equal(t, "problems", len(all), damaged)
	for i, cause := range []string{"kind may hold only", "payload is not valid JSON", "must be schedule, cancel, skip, pause, resume, erase, cancel_all or erase_all", "not safe to repeat", "does not decode"} {
		contains(t, all[i].LastError, cause)
	}
}

func refusedRowIsTriedAgain[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeAdd))
	var first, last sqltx.Receipt
	p.commit(t, func(tx Tx) {
		first = s.schedule(t, tx, "full", "", scheduler.After(time.Hour))
		for i := range 64 {
			last = s.schedule(t, tx, "full", "", scheduler.After(time.Duration(2+i)*time.Hour))
		}
		s.cancel(t, tx, "full", scheduler.ID(first.ID))
	})
	s.relay(t, sqltx.RelayResult{Sent: 65, Failed: 1})
	problem := testkit.Must(s.outbox.Problems(t.Context(), 0))(t)[0]
	equal(t, "parked", problem.Parked, false)
	contains(t, problem.LastError, "64 unsettled actions")

	s.relay(t, sqltx.RelayResult{})
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	actions := testkit.Must(s.kind.Timeline(t.Context(), "full"))(t).Actions
	equal(t, "it waits", slices.ContainsFunc(actions, func(a action.Action) bool { return a.ID == last.ID && a.State == action.StateWaiting }), true)
}

func dial(url string) (*nats.Conn, jetstream.JetStream, error) {
	conn, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	if err != nil {
		return nil, nil, err
	}
	js, err := jetstream.New(conn)
	return conn, js, err
}

func rowsOutlastTheBroker[Tx any](t *testing.T, p *pool[Tx]) {
	config := embedded.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0"}
	broker := testkit.Broker(t, config)
	config.Listen = strings.TrimPrefix(broker.URL(), "nats://")
	conn, js, err := dial(broker.URL())
	testkit.Check(t, err)
	t.Cleanup(conn.Close)
	s := testkit.Scheduler(t, js, scheduler.Config{Shards: 1})
	var log logBuffer
	hasty, kind, inTx := openOutbox(t, p, s, sqltx.OutboxConfig{SendTimeout: 50 * time.Millisecond, Logger: log.logger()})
	write := func(key string) {
		p.commit(t, func(tx Tx) { testkit.Must(inTx.Schedule(t.Context(), tx, key, key, scheduler.After(time.Hour)))(t) })
	}

	testkit.Check(t, broker.Close())
	write("a")
	if _, err := hasty.Relay(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with no broker, the relay returned %v", err)
	}
	equal(t, "untouched rows", p.count(t, "unless_outbox WHERE attempts = 0"), 1)

	stop := testkit.Run(t, hasty.Run)
	testkit.Eventually(t, "the relay logs the outage", func() bool { return strings.Contains(log.String(), "could not be relayed") })
	testkit.Broker(t, config)
	testkit.Eventually(t, "the outbox is empty", func() bool { return p.count(t, "unless_outbox") == 0 })
	equal(t, "the state", onlyAction(t, kind, "a").State, action.StateWaiting)
	stop()

	conn.Close()
	write("b")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	if err := hasty.Run(ctx); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Fatalf("with a closed connection, Run returned %v", err)
	}
	equal(t, "untouched rows", p.count(t, "unless_outbox WHERE attempts = 0"), 1)
}

func wakeSavesThePoll[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	sleepy, _, _ := openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{PollInterval: time.Hour})
	testkit.Run(t, sleepy.Run)
	for _, key := range []string{"a", "b"} {
		p.commit(t, func(tx Tx) { s.schedule(t, tx, key, key, scheduler.After(0)) })
		sleepy.Wake()
		testkit.Eventually(t, "the outbox is empty", func() bool { return p.count(t, "unless_outbox") == 0 })
	}
	s.Advance(0)
	s.wantRan(t, "a", "b")
}
