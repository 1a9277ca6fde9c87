package sqltx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

func newInbox[Tx any](t *testing.T, p *pool[Tx], s *scheduler.Scheduler, config sqltx.InboxConfig) *sqltx.Inbox[Tx] {
	return testkit.Must(sqltx.NewInbox(t.Context(), s, p.database, config))(t)
}

func effectHandler[Tx any](p *pool[Tx], inbox *sqltx.Inbox[Tx], name string) scheduler.Handler[string] {
	return sqltx.Handler(inbox, func(ctx context.Context, tx Tx, _ *scheduler.Job[string]) error { return p.effect(name)(ctx, tx) })
}

func redeliveredTakesEffectOnce[Tx any](t *testing.T, p *pool[Tx]) {
	env := schedulertest.New(t, schedulertest.Config{})
	kind := testkit.Must(scheduler.Define[string](env.Scheduler(), "credit"))(t)
	credit := effectHandler(p, newInbox(t, p, env.Scheduler(), sqltx.InboxConfig{}), "credit")
	testkit.Check(t, kind.Handle(func(ctx context.Context, job *scheduler.Job[string]) error {
		if err := credit(ctx, job); err != nil || job.Attempt == 3 {
			return err
		}
		return errors.New("lost after the commit")
	}))
	// The keys differ only after a NUL.
	for _, key := range []string{"a\x00b", "a\x00c"} {
		testkit.Must(kind.Schedule(t.Context(), key, "", scheduler.After(0)))(t)
	}
	env.Advance(time.Minute)
	done := onlyAction(t, kind, "a\x00b")
	equal(t, "the end", fmt.Sprint(done.State, " ", done.Attempt), "completed 3")
	equal(t, "effects", p.count(t, "effects"), 2)
}

func overlappingDeliveries[Tx any](t *testing.T, p *pool[Tx]) {
	inbox := newInbox(t, p, schedulertest.New(t, schedulertest.Config{}).Scheduler(), sqltx.InboxConfig{})
	const keys = 10
	var firsts atomic.Int64
	var deliveries errgroup.Group
	for i := range keys * 4 {
		deliveries.Go(func() error {
			first, err := inbox.Once(t.Context(), fmt.Sprint(i/4), p.effect("x"))
			if first {
				firsts.Add(1)
			}
			return err
		})
	}
	testkit.Check(t, deliveries.Wait())
	equal(t, "calls that took effect", firsts.Load(), keys)
	equal(t, "effects", p.count(t, "effects"), keys)
}

func failedEffectLeavesItsKeyFree[Tx any](t *testing.T, p *pool[Tx]) {
	inbox := newInbox(t, p, schedulertest.New(t, schedulertest.Config{}).Scheduler(), sqltx.InboxConfig{})
	ctx := t.Context()
	// The longest key, and one that does not compress.
	random := make([]byte, 2048)
	testkit.Must(rand.Read(random))(t)
	key := string(random)

	snooze := scheduler.Snooze(time.Hour)
	first, err := inbox.Once(ctx, key, func(ctx context.Context, tx Tx) error {
		testkit.Check(t, p.effect("failed")(ctx, tx))
		return snooze
	})
	equal(t, "the error", err, snooze)
	equal(t, "it took effect", first, false)

	func() {
		defer func() { equal(t, "the panic", recover(), "boom") }()
		_, _ = inbox.Once(ctx, key, func(ctx context.Context, tx Tx) error {
			testkit.Check(t, p.effect("panicked")(ctx, tx))
			panic("boom")
		})
	}()

	tx, _, rollback, err := p.begin(ctx)
	testkit.Check(t, err)
	equal(t, "the key is new", testkit.Must(inbox.Record(ctx, tx, key))(t), true)
	equal(t, "the key is new again", testkit.Must(inbox.Record(ctx, tx, key))(t), false)
	testkit.Check(t, rollback())

	equal(t, "effects", p.count(t, "effects"), 0)
	equal(t, "it took effect", testkit.Must(inbox.Once(ctx, key, p.effect("done")))(t), true)
	equal(t, "effects", p.count(t, "effects"), 1)
}

func undoHasItsOwnKey[Tx any](t *testing.T, p *pool[Tx]) {
	env := schedulertest.New(t, schedulertest.Config{})
	inbox := newInbox(t, p, env.Scheduler(), sqltx.InboxConfig{})
	kind := testkit.Must(scheduler.Define[string](env.Scheduler(), "credit"))(t)
	testkit.Check(t, kind.HandleWithUndo(effectHandler(p, inbox, "do"), effectHandler(p, inbox, "undo")))
	testkit.Must(kind.Schedule(t.Context(), "a", "", scheduler.After(0)))(t)
	env.Advance(0)
	testkit.Must(kind.Compensate(t.Context(), "a"))(t)
	env.Advance(0)
	equal(t, "the state", onlyAction(t, kind, "a").State, action.StateCompensated)
	equal(t, "undos", p.count(t, "effects WHERE name = 'undo'"), 1)
}

func oldKeysArePruned[Tx any](t *testing.T, p *pool[Tx]) {
	const day, old = 24 * time.Hour, 1100
	ctx, env := t.Context(), schedulertest.New(t, schedulertest.Config{})
	inbox := newInbox(t, p, env.Scheduler(), sqltx.InboxConfig{})
	p.commit(t, func(tx Tx) {
		for i := range old {
			testkit.Must(inbox.Record(ctx, tx, fmt.Sprint(i)))(t)
		}
	})
	p.run(t, `INSERT INTO unless_inbox (namespace, business_key, done_at) VALUES ('other', $1, 0)`, []byte("0"))
	env.Advance(30 * day)
	testkit.Must(inbox.Once(ctx, "young", p.effect("young")))(t)
	equal(t, "pruned at 30 days", testkit.Must(inbox.Prune(ctx))(t), 0)

	env.Advance(day)
	testkit.Check(t, env.Scheduler().SetRetention(ctx, 40*day))
	equal(t, "pruned within the namespace's retention", testkit.Must(inbox.Prune(ctx))(t), 0)
	env.Advance(10 * day)
	equal(t, "pruned after it", testkit.Must(inbox.Prune(ctx))(t), old)
	equal(t, "the young key is new", testkit.Must(inbox.Once(ctx, "young", p.effect("young")))(t), false)

	var log logBuffer
	brief := newInbox(t, p, env.Scheduler(), sqltx.InboxConfig{Retention: 12 * day, PruneInterval: 5 * time.Millisecond, Logger: log.logger()})
	p.run(t, `ALTER TABLE unless_inbox RENAME TO away`)
	testkit.Run(t, brief.Run)
	testkit.Eventually(t, "Run logs its failure", func() bool { return strings.Contains(log.String(), "could not be pruned") })
	p.run(t, `ALTER TABLE away RENAME TO unless_inbox`)
	env.Advance(2 * day)
	testkit.Eventually(t, "Run prunes", func() bool { return p.count(t, "unless_inbox WHERE namespace = 'default'") == 0 })
	equal(t, "the other namespace's keys", p.count(t, "unless_inbox"), 1)
}
