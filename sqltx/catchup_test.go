package sqltx_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

// overABatch is more rows than a relay reads at once.
const overABatch = 205

type settings struct {
	scheduler scheduler.Config
	outbox    sqltx.OutboxConfig
}

var (
	patient = settings{outbox: sqltx.OutboxConfig{SendTimeout: testkit.Patience}}
	// impatient makes the outbox give up soon, for the tests that wait for it to.
	impatient = settings{outbox: sqltx.OutboxConfig{SendTimeout: 500 * time.Millisecond}}
)

// newWaitingShop has its handler and its outbox in one process, so its starts wait for the outbox.
func newWaitingShop[Tx any](t *testing.T, p *pool[Tx], with settings, defaults ...scheduler.KindOption) *shop[Tx] {
	with.scheduler.Shards = 1
	s := &shop[Tx]{Env: schedulertest.New(t, schedulertest.Config{Scheduler: with.scheduler})}
	with.outbox.Logger = cmp.Or(with.outbox.Logger, s.log.logger())
	s.outbox, s.kind, s.inTx = openOutbox(t, p, s.Scheduler(), with.outbox, defaults...)
	testkit.Check(t, s.kind.Handle(s.handle))
	return s
}

// direct schedules an action without the outbox. Its payload is its key.
func (s *shop[Tx]) direct(t *testing.T, key string, when scheduler.When, options ...scheduler.ScheduleOption) {
	t.Helper()
	testkit.Must(s.kind.Schedule(t.Context(), key, key, when, options...))(t)
}

// awaitRan waits for a payload, in the tests in which Advance would not return.
func (s *shop[Tx]) awaitRan(t *testing.T, payload string) {
	t.Helper()
	testkit.Eventually(t, payload+" has run", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.Contains(s.ran, payload)
	})
}

func (s *shop[Tx]) awaitTrouble(t *testing.T, cause string) {
	t.Helper()
	testkit.Eventually(t, "health says: "+cause, func() bool {
		text := fmt.Sprint(s.Scheduler().Health(t.Context()))
		return strings.Contains(text, "the outbox") && strings.Contains(text, cause)
	})
}

// addKind defines a kind that has the shop's handler, and is not bound.
func (s *shop[Tx]) addKind(t *testing.T, on *scheduler.Scheduler, name string) *scheduler.Kind[string] {
	kind := testkit.Must(scheduler.Define[string](on, name))(t)
	testkit.Check(t, kind.Handle(s.handle))
	return kind
}

// No relay runs after the commit.
func lastMomentWins[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	dueAt := s.Now().Add(time.Hour)
	p.commit(t, func(tx Tx) {
		for _, key := range []string{"cancelled", "replaced", "erased", "unpaid"} {
			s.schedule(t, tx, key, key, inAnHour)
		}
		s.schedule(t, tx, "tagged", "tagged", inAnHour, tagAda)
		s.schedule(t, tx, "skipped", "skipped", scheduler.Every(time.Hour))
	})
	s.relay(t, sqltx.RelayResult{Sent: 6})
	s.Advance(time.Hour - 100*time.Millisecond)
	p.commit(t, func(tx Tx) {
		s.cancel(t, tx, "cancelled")
		s.schedule(t, tx, "replaced", "replacement", inAnHour)
		s.erase(t, tx, "erased")
		s.cancelAll(t, tx, ofAda)
		s.skip(t, tx, "skipped", dueAt)
	})
	s.Advance(time.Second)
	s.wantRan(t, "unpaid")
}

// The worker is back an hour late. Some schedules reached the broker before the outage, and the others are in the table.
func backlogIsReadBeforeAnyStart[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	s.Stop(s.Scheduler())
	var unpaid []string
	for _, part := range []string{"relayed", "waiting"} {
		p.commit(t, func(tx Tx) {
			for i := range overABatch / 2 {
				s.schedule(t, tx, fmt.Sprint(part, i), fmt.Sprint(part, i), scheduler.After(30*time.Minute))
			}
		})
		if part == "relayed" {
			s.relay(t, sqltx.RelayResult{Sent: overABatch / 2})
		}
	}
	s.Jump(time.Minute)
	p.commit(t, func(tx Tx) {
		for _, part := range []string{"waiting", "relayed"} {
			unpaid = append(unpaid, part+"0")
			for i := 1; i < overABatch/2; i++ {
				s.cancel(t, tx, fmt.Sprint(part, i))
			}
		}
	})
	s.Jump(time.Hour)

	// It binds no kind, as it writes nothing.
	worker := s.AddScheduler(scheduler.Config{})
	testkit.Must(sqltx.NewOutbox(t.Context(), worker, p.database, sqltx.OutboxConfig{}))(t)
	s.addKind(t, worker, "close")
	s.Advance(time.Hour)
	s.wantRan(t, unpaid...)
}

func fullKeyHoldsUpNothing[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient, scheduler.Mode(action.ModeAdd))
	s.direct(t, "paid", scheduler.After(time.Minute))
	s.direct(t, "full", scheduler.After(time.Minute))
	p.commit(t, func(tx Tx) {
		for i := range 63 + overABatch {
			s.schedule(t, tx, "full", "later", scheduler.After(time.Hour+time.Duration(i)*time.Second))
		}
		s.cancel(t, tx, "paid")
	})
	s.Advance(time.Minute)
	s.wantRan(t, "full")
	equal(t, "refused rows", p.count(t, "unless_outbox WHERE attempts = 1"), overABatch)

	// The action that ran has made room for one.
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 1, Failed: overABatch - 1})
}

// Only the busy action's next attempt can let the erase through.
func heldRowsHoldUpNothing[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	s.keepBusy(t, "patient", s.Now().Add(time.Hour))
	s.direct(t, "paid", scheduler.After(time.Minute))
	s.direct(t, "unpaid", scheduler.After(time.Minute))
	p.commit(t, func(tx Tx) {
		s.erase(t, tx, "patient")
		for range overABatch {
			s.schedule(t, tx, "patient", "held", scheduler.After(24*time.Hour))
		}
		s.cancel(t, tx, "paid")
	})
	s.Advance(time.Hour)
	s.wantRan(t, "unpaid", "busy")
	equal(t, "rows left", p.count(t, "unless_outbox"), 1+overABatch)
}

// A pass keeps only 1,000 unfinished cancel-alls in memory.
func cancelAllBehindManyRefusedOnes[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	s.direct(t, "paid", scheduler.After(time.Minute), tagAda)
	s.direct(t, "unpaid", scheduler.After(time.Minute))
	p.commit(t, func(tx Tx) {
		for range 1000 {
			s.cancelAll(t, tx, ofClinic)
		}
	})
	p.run(t, `UPDATE unless_outbox SET attempts = 1, retry_at = $1`, s.Now().Add(time.Hour).UnixMicro())
	p.commit(t, func(tx Tx) { s.cancelAll(t, tx, ofAda) })
	s.Advance(time.Minute)
	s.wantRan(t, "unpaid")
}

func failingDatabaseHoldsItsKinds[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	testkit.Must(s.addKind(t, s.Scheduler(), "other").Schedule(t.Context(), "a", "other", inAnHour))(t)
	s.direct(t, "paid", inAnHour)
	s.direct(t, "unpaid", inAnHour)
	p.commit(t, func(tx Tx) { s.cancel(t, tx, "paid") })
	p.run(t, `ALTER TABLE unless_outbox RENAME TO away`)
	s.Jump(time.Hour)
	s.awaitTrouble(t, "unless_outbox")
	s.awaitRan(t, "other")
	s.wantRan(t, "other")

	p.run(t, `ALTER TABLE away RENAME TO unless_outbox`)
	s.awaitRan(t, "unpaid")
	s.Advance(0)
	s.wantRan(t, "other", "unpaid")
	testkit.Check(t, s.Scheduler().Health(t.Context()))
}

func hangingDatabaseShowsInHealth[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, impatient)
	s.direct(t, "unpaid", inAnHour)
	var taken [poolSize]*sql.Conn
	for i := range taken {
		taken[i] = testkit.Must(p.admin.Conn(t.Context()))(t)
		defer taken[i].Close()
	}
	s.Jump(time.Hour)
	s.awaitTrouble(t, "no answer, or no free connection, within 500ms")
	s.wantRan(t)
	testkit.Check(t, taken[0].Close())
	s.awaitRan(t, "unpaid")
}

func closedPoolIsLeft[Tx any](t *testing.T, p *pool[Tx]) {
	own := testkit.Must(p.reopen(t.Context()))(t)
	s := newWaitingShop(t, own, impatient)
	s.direct(t, "unpaid", inAnHour)
	testkit.Check(t, own.close())
	closedAt := time.Now()
	s.Jump(time.Hour)
	s.awaitRan(t, "unpaid")
	equal(t, "whether a program that is ending had time to stop", time.Since(closedAt) >= impatient.outbox.SendTimeout, true)
	contains(t, s.log.String(), "level=WARN", "database was closed")
	s.Advance(0)
	testkit.Check(t, s.Scheduler().Health(t.Context()))
}

func newerRowHoldsStarts[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, impatient)
	s.direct(t, "paid", inAnHour)
	s.direct(t, "unpaid", inAnHour)
	var paid sqltx.Receipt
	p.commit(t, func(tx Tx) { paid = s.cancel(t, tx, "paid") })
	p.run(t, `UPDATE unless_outbox SET format = 4`)
	s.Jump(time.Hour)
	s.awaitTrouble(t, "newer release")
	s.wantRan(t)

	// This is what a relay of the newer release would do.
	testkit.Must(s.kind.Cancel(t.Context(), "paid", scheduler.IssuedAt(paid.IssuedAt)))(t)
	p.run(t, `DELETE FROM unless_outbox`)
	s.awaitRan(t, "unpaid")
	s.Advance(0)
	s.wantRan(t, "unpaid")
}

// stallingCodec gives no answer while it is stalled.
type stallingCodec struct {
	encryption.Codec
	stalled *atomic.Bool
}

func (c stallingCodec) Encode(ctx context.Context, plain encryption.Input) ([]byte, error) {
	if c.stalled.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return c.Codec.Encode(ctx, plain)
}

// The row of a writer with no codec is encoded as it is sent, which lets one row of a batch go unanswered.
func unansweredRowHoldsStarts[Tx any](t *testing.T, p *pool[Tx]) {
	var stalled atomic.Bool
	codec := testkit.Must(encryption.NewAESGCM(encryption.Key{ID: "test", Secret: make([]byte, 32)}))(t)
	s := newWaitingShop(t, p, settings{
		scheduler: scheduler.Config{Codec: stallingCodec{codec, &stalled}},
		outbox:    impatient.outbox,
	})
	_, _, plain := openOutbox(t, p, s.AddScheduler(scheduler.Config{}), sqltx.OutboxConfig{})
	p.commit(t, func(tx Tx) {
		testkit.Must(plain.Schedule(t.Context(), tx, "a", "replacement", scheduler.After(time.Hour+time.Second)))(t)
		s.cancel(t, tx, "answered")
	})
	s.direct(t, "a", inAnHour, scheduler.IssuedAt(s.Now().Add(-time.Second)))
	stalled.Store(true)
	s.Jump(time.Hour + time.Second)
	s.awaitTrouble(t, "deadline exceeded")
	s.wantRan(t)
	stalled.Store(false)
	s.awaitRan(t, "replacement")
	s.wantRan(t, "replacement")
}

func kindsInRowsAreCovered[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newWaitingShop(t, p, patient), t.Context()
	s.addKind(t, s.Scheduler(), "seen")
	never := s.addKind(t, s.Scheduler(), "never")
	writer := s.AddScheduler(scheduler.Config{})
	outbox := testkit.Must(sqltx.NewOutbox(ctx, writer, p.database, sqltx.OutboxConfig{}))(t)
	seen := testkit.Must(sqltx.Bind(outbox, testkit.Must(scheduler.Define[string](writer, "seen"))(t)))(t)
	p.commit(t, func(tx Tx) { testkit.Must(seen.Schedule(ctx, tx, "a", "seen", inAnHour))(t) })
	s.relay(t, sqltx.RelayResult{Sent: 1})
	p.commit(t, func(tx Tx) { testkit.Must(seen.Cancel(ctx, tx, "a"))(t) })
	s.Advance(time.Hour)
	s.wantRan(t)

	// A cancel-all that names no kind is for every kind.
	testkit.Must(never.Schedule(ctx, "a", "never", inAnHour, tagAda))(t)
	p.commit(t, func(tx Tx) { s.cancelAll(t, tx, ofAda) })
	s.Advance(time.Hour)
	s.wantRan(t)
}

// Every command writes a record, even a repeat, so the log counts the sends.
func backlogIsSentOnce[Tx any](t *testing.T, p *pool[Tx]) {
	s := newWaitingShop(t, p, patient)
	end := func() uint64 {
		return testkit.Must(s.Scheduler().Store().End(t.Context(), 0, eventstore.Position{}))(t)
	}
	s.direct(t, "unpaid", scheduler.After(time.Second))
	const rows = 3 * overABatch
	p.commit(t, func(tx Tx) {
		for i := range rows {
			s.cancel(t, tx, fmt.Sprint(i))
		}
	})
	before := end()
	s.Jump(time.Second)
	stop := testkit.Run(t, s.outbox.Run)
	s.Advance(0)
	stop()
	s.wantRan(t, "unpaid")
	equal(t, "records beside the start and the end", end()-before-2, rows)
}

// Each row that is sent brings another, so the table is never empty.
func steadyFlowStarvesNothing[Tx any](t *testing.T, p *pool[Tx]) {
	var s *shop[Tx]
	writeLateCancel := func() {
		p.commit(t, func(tx Tx) { s.cancel(t, tx, "done") })
	}
	s = newWaitingShop(t, p, settings{outbox: sqltx.OutboxConfig{Logger: onLog(writeLateCancel).logger()}})
	s.direct(t, "done", scheduler.After(0))
	s.direct(t, "unpaid", inAnHour)
	s.Advance(time.Second)
	writeLateCancel()
	s.Advance(time.Hour)
	s.wantRan(t, "done", "unpaid")
	equal(t, "new rows", p.count(t, "unless_outbox WHERE seq > 1"), 1)
}

// The row can be sent but not deleted, for as long as the transaction lasts.
func TestAWriteLockOnSQLiteStopsNoStart(t *testing.T) {
	t.Parallel()
	p := connect(t, sqliteBackend(), strings.Replace(sqliteSource(t.TempDir()), "60000", "100", 1))
	s := newWaitingShop(t, p, patient)
	s.direct(t, "paid", inAnHour)
	s.direct(t, "unpaid", inAnHour)
	p.commit(t, func(tx *sql.Tx) { s.cancel(t, tx, "paid") })
	p.commit(t, func(*sql.Tx) {
		s.Jump(time.Hour)
		s.awaitRan(t, "unpaid")
	})
	s.Advance(0)
	s.wantRan(t, "unpaid")
}

// Each handler takes the only connection, and cancels an action that is due a second later.
func TestHandlersAndTheWaitShareOneConnection(t *testing.T) {
	t.Parallel()
	p := connect(t, sqliteBackend(), sqliteSource(t.TempDir()))
	p.admin.SetMaxOpenConns(1)
	s := newWaitingShop(t, p, patient)
	pay := testkit.Must(scheduler.Define[string](s.Scheduler(), "pay"))(t)
	testkit.Must(sqltx.Bind(s.outbox, pay))(t)
	inbox := newInbox(t, p, s.Scheduler(), sqltx.InboxConfig{})
	testkit.Check(t, pay.Handle(sqltx.Handler(inbox, func(ctx context.Context, tx *sql.Tx, job *scheduler.Job[string]) error {
		return errorOf(s.inTx.Cancel(ctx, tx, job.Key))
	}), scheduler.Concurrency(4)))
	for i := range 20 {
		testkit.Must(pay.Schedule(t.Context(), fmt.Sprint(i), "", scheduler.After(time.Second)))(t)
		s.direct(t, fmt.Sprint(i), scheduler.After(2*time.Second))
	}
	s.direct(t, "unpaid", scheduler.After(2*time.Second))
	s.Advance(2 * time.Second)
	s.wantRan(t, "unpaid")
}
