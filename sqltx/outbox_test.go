package sqltx_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

func onlyACommitSchedules[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "committed", scheduler.After(time.Minute)) })
	s.relay(t, sqltx.RelayResult{Sent: 1})

	tx, _, rollback, err := p.begin(t.Context())
	testkit.Check(t, err)
	s.cancel(t, tx, "a")
	s.schedule(t, tx, "b", "rolled back", scheduler.After(time.Minute))
	s.relay(t, sqltx.RelayResult{})
	testkit.Check(t, rollback())
	s.relay(t, sqltx.RelayResult{})

	s.Advance(time.Minute)
	s.wantRan(t, "committed")
	equal(t, "rows left", p.count(t, "unless_outbox"), 0)
}

func fixedAtTheWrite[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	written := s.Now()
	var receipt sqltx.Receipt
	p.commit(t, func(tx Tx) { receipt = s.schedule(t, tx, "a", "a", scheduler.After(time.Hour)) })
	equal(t, "the receipt", receipt, sqltx.Receipt{ID: receipt.ID, IssuedAt: written, DueAt: written.Add(time.Hour)})

	s.Advance(10 * time.Minute)
	equal(t, "the backlog", testkit.Must(s.outbox.Backlog(t.Context()))(t), sqltx.Backlog{Waiting: 1, Oldest: written})
	s.relay(t, sqltx.RelayResult{Sent: 1})
	made := onlyAction(t, s.kind, "a")
	equal(t, "the action", sqltx.Receipt{ID: made.ID, IssuedAt: made.IssuedAt, DueAt: made.DueAt}, receipt)
	equal(t, "the backlog", testkit.Must(s.outbox.Backlog(t.Context()))(t), sqltx.Backlog{})
}

func keptExactly[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	raw := testkit.Must(scheduler.Define[json.RawMessage](s.Scheduler(), "raw"))(t)
	inTx := testkit.Must(sqltx.Bind(s.outbox, raw))(t)
	jobs := make(chan *scheduler.Job[json.RawMessage], 1)
	testkit.Check(t, raw.Handle(func(_ context.Context, job *scheduler.Job[json.RawMessage]) error { jobs <- job; return nil }))

	const id = "id\x00'é"
	for key, payload := range map[string]string{
		"a\x00b":                    `{ "b":1.0,  "a":"\u0000<>" }`,
		"a\x00c":                    ``,
		`'); DROP TABLE x; -- $1 \`: `"` + strings.Repeat("x", 256<<10-2) + `"`,
		strings.Repeat("🙂", 128):    `null`,
	} {
		stamp := s.Now().Add(-123456789).In(time.FixedZone("", 5*3600+1800+7))
		due := stamp.Add(time.Second + 1)
		p.commit(t, func(tx Tx) {
			testkit.Must(inTx.Schedule(t.Context(), tx, key, json.RawMessage(payload), scheduler.At(due), scheduler.IssuedAt(stamp), scheduler.ID(id)))(t)
		})
		s.relay(t, sqltx.RelayResult{Sent: 1})
		s.Advance(time.Second)
		job := testkit.Receive(t, jobs)
		equal(t, "the key", job.Key, key)
		equal(t, "the payload is the same", string(job.Payload) == payload, true)
		equal(t, "id and times", sqltx.Receipt{ID: job.ID, IssuedAt: job.IssuedAt, DueAt: job.DueAt}, sqltx.Receipt{ID: id, IssuedAt: stamp.UTC(), DueAt: due.UTC()})
	}
}

func optionsReachTheBroker[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeAdd), scheduler.Grace(time.Minute), scheduler.StartWithin(time.Hour))
	reason := "paid\x00" + strings.Repeat("é", 2000)
	p.commit(t, func(tx Tx) {
		first := s.schedule(t, tx, "by id", "cancelled by id", scheduler.After(time.Hour))
		s.schedule(t, tx, "by id", "added", scheduler.After(2*time.Hour))
		s.schedule(t, tx, "by id", "added too", scheduler.After(3*time.Hour))
		s.cancel(t, tx, "by id", scheduler.ID(first.ID))
		s.cancel(t, tx, "sealed", scheduler.Seal(), scheduler.Reason(reason))
		s.schedule(t, tx, "sealed", "sealed", scheduler.After(time.Hour))
		s.schedule(t, tx, "forced", "forced", scheduler.After(-time.Second))
		s.cancel(t, tx, "forced", scheduler.Force())
		s.schedule(t, tx, "missed", "missed", scheduler.After(-2*time.Hour))
	})
	s.relay(t, sqltx.RelayResult{Sent: 9})
	s.Advance(3 * time.Hour)
	s.wantRan(t, "added")
	s.Advance(time.Minute)
	s.wantRan(t, "added", "added too")
	equal(t, "the state", onlyAction(t, s.kind, "missed").State, action.StateMissed)
	equal(t, "the reason", testkit.Must(s.kind.Timeline(t.Context(), "sealed"))(t).Events[0].Reason, reason[:1023])
}

func badInputIsRefused[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	ctx, soon := t.Context(), scheduler.After(time.Minute)
	inbox := newInbox(t, p, s.Scheduler(), sqltx.InboxConfig{})
	p.commit(t, func(tx Tx) {
		refused(t, "key", errorOf(s.inTx.Schedule(ctx, tx, "", "", soon)))
		refused(t, "key", errorOf(s.inTx.Schedule(ctx, tx, "\xff", "", soon)))
		refused(t, "payload", errorOf(s.inTx.Schedule(ctx, tx, "a", strings.Repeat("x", 256<<10), soon)))
		refused(t, "at", errorOf(s.inTx.Schedule(ctx, tx, "a", "", scheduler.When{})))
		refused(t, "issued_at", errorOf(s.inTx.Schedule(ctx, tx, "a", "", soon, scheduler.IssuedAt(s.Now().Add(time.Hour)))))
		refused(t, "grace", errorOf(s.inTx.Schedule(ctx, tx, "a", "", soon, scheduler.Grace(time.Hour), scheduler.StartWithin(time.Hour))))
		refused(t, "mode", errorOf(s.inTx.Schedule(ctx, tx, "a", "", soon, scheduler.Mode(action.ModeKeep))))
		refused(t, "key", errorOf(s.inTx.Cancel(ctx, tx, strings.Repeat("k", 513))))
		refused(t, "id", errorOf(s.inTx.Cancel(ctx, tx, "a", scheduler.ID(""))))
		refused(t, "seal", errorOf(s.inTx.Cancel(ctx, tx, "a", scheduler.ID("x"), scheduler.Seal())))
		refused(t, "key", errorOf(inbox.Record(ctx, tx, "")))
		refused(t, "key", errorOf(inbox.Record(ctx, tx, strings.Repeat("k", 2049))))
		testkit.Check(t, p.effect("still usable")(ctx, tx))
	})
	var none Tx
	refused(t, "transaction", errorOf(s.inTx.Schedule(ctx, none, "a", "", soon)))
	refused(t, "transaction", errorOf(inbox.Record(ctx, none, "a")))
	refused(t, "effect", errorOf(inbox.Once(ctx, "a", nil)))
	equal(t, "rows", p.count(t, "unless_outbox")+p.count(t, "unless_inbox"), 0)
	equal(t, "effects", p.count(t, "effects"), 1)
}

// Every run of up to four schedules and cancels is written while the clock stands
// still. Whether the rows go forwards or backwards, the last command decides.
func oneMicrosecondKeepsItsOrder[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	var want []string
	for _, direction := range []string{"forwards", "backwards"} {
		rows := 0
		p.commit(t, func(tx Tx) {
			for bits := 2; bits < 1<<5; bits++ {
				steps := fmt.Sprintf("%b", bits)[1:]
				key := direction + steps
				for i, step := range steps {
					if rows++; step == '0' {
						s.cancel(t, tx, key)
					} else {
						s.schedule(t, tx, key, fmt.Sprint(key, "/", i), scheduler.After(time.Hour-time.Duration(i)*time.Minute))
					}
				}
				if strings.HasSuffix(steps, "1") {
					want = append(want, fmt.Sprint(key, "/", len(steps)-1))
				}
			}
		})
		if direction == "backwards" {
			p.run(t, `CREATE TABLE copy AS SELECT * FROM unless_outbox`)
			p.run(t, `DELETE FROM unless_outbox`)
			p.run(t, insertCopy+` ORDER BY seq DESC`)
		}
		s.relay(t, sqltx.RelayResult{Sent: rows})
	}
	s.Advance(time.Hour)
	s.wantRan(t, want...)
}

const insertCopy = `
	INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at)
	SELECT namespace, format, kind, action_key, command, payload, written_at FROM copy`

func writtenTwiceIsOneAction[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	placed := s.Now()
	var receipts [2]sqltx.Receipt
	for i := range receipts {
		p.commit(t, func(tx Tx) {
			receipts[i] = s.schedule(t, tx, "a", "a", scheduler.After(time.Hour), scheduler.IssuedAt(placed))
		})
		s.relay(t, sqltx.RelayResult{Sent: 1})
		s.Advance(time.Minute)
	}
	equal(t, "the second receipt", receipts[1], receipts[0])
	id := uuid.MustParse(onlyAction(t, s.kind, "a").ID)
	equal(t, "the id's version", id.Version(), 7)
	equal(t, "the id's time", time.Unix(id.Time().UnixTime()).UTC(), placed)
}

func traceContinues[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1, 2, 3}, SpanID: trace.SpanID{4}, TraceFlags: trace.FlagsSampled})
	p.commit(t, func(tx Tx) {
		testkit.Must(s.inTx.Schedule(trace.ContextWithSpanContext(t.Context(), span), tx, "a", "a", scheduler.After(time.Hour)))(t)
	})
	s.relay(t, sqltx.RelayResult{Sent: 1})
	contains(t, testkit.Must(s.kind.Timeline(t.Context(), "a"))(t).Events[0].TraceParent, span.TraceID().String())
}

func namespacesShareTheTables[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	other := testkit.Scheduler(t, s.JetStream(), scheduler.Config{Namespace: "other", Shards: 1})
	outbox, kind, inTx := openOutbox(t, p, other, sqltx.OutboxConfig{})
	refused(t, "kind", errorOf(sqltx.Bind(s.outbox, kind)))

	p.commit(t, func(tx Tx) { testkit.Must(inTx.Schedule(t.Context(), tx, "a", "a", scheduler.After(time.Hour)))(t) })
	s.relay(t, sqltx.RelayResult{})
	equal(t, "the backlog", testkit.Must(s.outbox.Backlog(t.Context()))(t), sqltx.Backlog{})
	equal(t, "the other's result", testkit.Must(outbox.Relay(t.Context()))(t), sqltx.RelayResult{Sent: 1})

	for _, each := range []*scheduler.Scheduler{s.Scheduler(), other} {
		testkit.Must(newInbox(t, p, each, sqltx.InboxConfig{}).Once(t.Context(), "same", p.effect("same")))(t)
	}
	equal(t, "effects", p.count(t, "effects"), 2)
}

func newerFormatIsLeftAlone[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	newInbox(t, p, s.Scheduler(), sqltx.InboxConfig{})
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "newer", "newer", scheduler.After(0)) })
	p.run(t, `UPDATE unless_outbox SET format = 4`)
	p.run(t, `UPDATE unless_format SET format = 2`)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "ours", "ours", scheduler.After(0)) })
	s.relay(t, sqltx.RelayResult{Sent: 1})
	equal(t, "untouched rows", p.count(t, "unless_outbox WHERE format = 4 AND attempts = 0"), 1)

	contains(t, fmt.Sprint(errorOf(sqltx.NewOutbox(t.Context(), s.Scheduler(), p.database, sqltx.OutboxConfig{}))), "unless_outbox", "has format 2")
	contains(t, fmt.Sprint(errorOf(sqltx.NewInbox(t.Context(), s.Scheduler(), p.database, sqltx.InboxConfig{}))), "unless_inbox", "has format 2")
}

func startTogether[Tx any](t *testing.T, p *pool[Tx]) {
	s := schedulertest.New(t, schedulertest.Config{}).Scheduler()
	var starting errgroup.Group
	for range 4 {
		starting.Go(func() error { return errorOf(sqltx.NewOutbox(t.Context(), s, p.database, sqltx.OutboxConfig{})) })
		starting.Go(func() error { return errorOf(sqltx.NewInbox(t.Context(), s, p.database, sqltx.InboxConfig{})) })
	}
	testkit.Check(t, starting.Wait())
	equal(t, "tables", p.count(t, "unless_format WHERE format = 1"), 2)
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), connect(t, sqliteBackend(), sqliteSource(t.TempDir()))
	s := newShop(t, p)
	refused(t, "scheduler", errorOf(sqltx.NewOutbox(ctx, nil, p.database, sqltx.OutboxConfig{})))
	refused(t, "database", errorOf(sqltx.NewOutbox(ctx, s.Scheduler(), sqltx.Postgres(nil), sqltx.OutboxConfig{})))
	refused(t, "poll interval", errorOf(sqltx.NewOutbox(ctx, s.Scheduler(), p.database, sqltx.OutboxConfig{PollInterval: -1})))
	refused(t, "send timeout", errorOf(sqltx.NewOutbox(ctx, s.Scheduler(), p.database, sqltx.OutboxConfig{SendTimeout: -1})))
	refused(t, "retention", errorOf(sqltx.NewInbox(ctx, s.Scheduler(), p.database, sqltx.InboxConfig{Retention: -1})))
	refused(t, "prune interval", errorOf(sqltx.NewInbox(ctx, s.Scheduler(), p.database, sqltx.InboxConfig{PruneInterval: -1})))
	refused(t, "outbox", errorOf(sqltx.Bind[string, *sql.Tx](nil, s.kind)))
	refused(t, "kind", errorOf(sqltx.Bind[string](s.outbox, nil)))
	refused(t, "handler", s.kind.Handle(sqltx.Handler[string, *sql.Tx](nil, nil)))
}

func TestACommandFollowsAStampThatIsAhead(t *testing.T) {
	t.Parallel()
	p := connect(t, sqliteBackend(), sqliteSource(t.TempDir()))
	s := newShop(t, p)
	p.commit(t, func(tx *sql.Tx) {
		s.schedule(t, tx, "a", "a", scheduler.After(time.Hour), scheduler.IssuedAt(s.Now().Add(30*time.Second+1)))
		s.cancel(t, tx, "a")
		equal(t, "another key's stamp", s.cancel(t, tx, "b").IssuedAt, s.Now())
	})
	s.relay(t, sqltx.RelayResult{Sent: 3})
	equal(t, "the state", onlyAction(t, s.kind, "a").State, action.StateCancelled)
}

func TestOneConnectionIsEnough(t *testing.T) {
	t.Parallel()
	p := connect(t, sqliteBackend(), sqliteSource(t.TempDir()))
	p.admin.SetMaxOpenConns(1)
	overdueWaitsForItsCancel(t, p)
}

func TestNoDriverIsImported(t *testing.T) {
	t.Parallel()
	imports := string(testkit.Must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output())(t))
	contains(t, imports, "database/sql")
	for _, heavy := range []string{"pgx", "modernc.org", "nats-server"} {
		if strings.Contains(imports, heavy) {
			t.Errorf("the package imports %s", heavy)
		}
	}
}
