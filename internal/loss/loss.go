// Package loss finds out that a shard's log has lost acknowledged records, and holds that shard.
//
// Some of the lost records may have been cancels, so the log can no longer say which actions may run. A held shard
// still takes commands, but starts nothing and is not cut, until an operator accepts the loss. A false
// alarm stops a user's work, so only evidence that nothing else explains raises a hold.
package loss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
)

const (
	// Nudge is the topic that says that a shard was held or released.
	Nudge = "hold"

	checkEvery = 2 * time.Second
	// reportEvery is how often the broker is asked for its own report, which comes with a list of all deleted records.
	reportEvery = 30 * time.Second
)

// ErrHeld says that nothing may start on a shard.
var ErrHeld = errors.New("the log has lost records")

var errUnconfirmed = fmt.Errorf("%w, or so it seems: the answer may be a deposed leader's", ErrHeld)

// Handles is what a detector uses on the broker.
type Handles struct {
	Conn *nats.Conn
	Logs []jetstream.Stream
	// Checkpoints says what each log once had, and Control stores the holds.
	Checkpoints, Control jetstream.KeyValue
}

// Detector checks the shards of a namespace. It is safe for concurrent use.
type Detector struct {
	ns     *broker.Namespace
	shards []*shard
}

type shard struct {
	Handles
	log    jetstream.Stream
	ns     *broker.Namespace
	number int
	// turn is held during a check. It guards askedAt, the time of the broker's last report.
	turn    chan struct{}
	askedAt time.Time
	// The turn also guards the id of the server at the last check, and when all processes should have found a new one.
	server          string
	witnessesBackAt time.Time

	witness  witness
	verdict  atomic.Pointer[verdict]
	removals atomic.Pointer[removals]
	// unconfirmed counts the evidence that is being confirmed.
	unconfirmed atomic.Int64
}

// verdict is what the last check found, on the connection with this count of reconnects.
type verdict struct {
	held       error
	reconnects uint64
}

// New returns a detector that has not looked yet.
func New(ns *broker.Namespace, h Handles) *Detector {
	d := &Detector{ns: ns}
	for number, log := range h.Logs {
		d.shards = append(d.shards, &shard{Handles: h, log: log, ns: ns, number: number, turn: make(chan struct{}, 1)})
	}
	d.testifyOnReconnect(h.Conn)
	return d
}

// Run checks every shard from time to time, until the context ends.
func (d *Detector) Run(ctx context.Context) error {
	var checking sync.WaitGroup
	for _, sh := range d.shards {
		checking.Go(func() { d.keepChecking(ctx, sh) })
	}
	checking.Wait()
	return nil
}

func (d *Detector) keepChecking(ctx context.Context, sh *shard) {
	changed := clock.NewBell()
	if stop, err := sh.ns.OnNudge(Nudge, func([]byte) { changed.Ring() }); err == nil {
		defer stop()
	}
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for synced := (syncedExtents{shard: sh}); ctx.Err() == nil; {
		// A broker that cannot be asked is reported by others, and the last verdict stands meanwhile.
		if err := d.Check(ctx, sh.number); err == nil || errors.Is(err, ErrHeld) {
			synced.advance(ctx)
		}
		select {
		case <-ticker.C:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Allow returns nil if an action of the shard may start. It asks the broker only if
// that may have restarted since the last check, as that is when records go missing.
func (d *Detector) Allow(ctx context.Context, number int) error {
	sh := d.shards[number]
	if known, err := sh.known(); known {
		return err
	}
	return sh.withTurn(ctx, func() error {
		if known, err := sh.known(); known {
			return err
		}
		return sh.inspect(ctx)
	})
}

func (sh *shard) known() (known bool, held error) {
	if sh.unconfirmed.Load() > 0 {
		return true, errUnconfirmed
	}
	v := sh.verdict.Load()
	if v == nil || v.reconnects != sh.Conn.Stats().Reconnects {
		return false, nil
	}
	return true, v.held
}

// Check looks at a shard now. It returns [ErrHeld] if that is held, and another error if it cannot tell.
func (d *Detector) Check(ctx context.Context, number int) error {
	sh := d.shards[number]
	return sh.withTurn(ctx, func() error { return sh.inspect(ctx) })
}

func (sh *shard) withTurn(ctx context.Context, do func() error) error {
	select {
	case sh.turn <- struct{}{}:
		defer func() { <-sh.turn }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// inspect looks for evidence of a loss, and reads the stored hold last. A timekeeper stores a hold before it replaces the
// checkpoint that was the evidence, so in this order at least one of the two is seen.
func (sh *shard) inspect(ctx context.Context) error {
	reconnects := sh.Conn.Stats().Reconnects
	if err := sh.confirm(ctx, sh.lostEnd); err != nil {
		return err
	}
	if last := sh.verdict.Load(); last == nil || last.reconnects != reconnects || time.Since(sh.askedAt) > reportEvery {
		if err := sh.takeReport(ctx); err != nil {
			return err
		}
		sh.askedAt = time.Now()
	}
	if err := sh.awaitWitnesses(ctx); err != nil {
		return err
	}
	stored, _, err := sh.load(ctx)
	if err != nil {
		return err
	}
	return sh.conclude(ctx, stored, reconnects)
}

func (sh *shard) conclude(ctx context.Context, stored holdState, reconnects uint64) error {
	held := cmp.Or(stored.Hold.err(), stored.restoredErr(), stored.closedErr())
	sh.verdict.Store(&verdict{held: held, reconnects: reconnects})
	sh.report(ctx, stored)
	return held
}

func (sh *shard) report(ctx context.Context, stored holdState) {
	sh.ns.Health.Report(ctx, health.LostRecords, "shard "+strconv.Itoa(sh.number), stored.Hold.err())
	sh.reportBackupHolds(ctx, stored)
}

// confirm holds the shard if find keeps finding evidence for as long as a deposed leader could be the one that answers.
func (sh *shard) confirm(ctx context.Context, find func(context.Context) (*evidence, error)) error {
	found, err := find(ctx)
	if found == nil || err != nil {
		return err
	}
	sh.unconfirmed.Add(1)
	defer sh.unconfirmed.Add(-1)
	for since, backoff := time.Now(), (retry.Backoff{}); time.Since(since) < sh.ns.LossConfirmedAfter(); {
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
		if found, err = find(ctx); found == nil || err != nil {
			return err
		}
	}
	return sh.hold(ctx, *found, find)
}

// Reload reads the stored holds, for the health of a process that may not be running.
func (d *Detector) Reload(ctx context.Context) error {
	for _, sh := range d.shards {
		stored, _, err := sh.load(ctx)
		if err != nil {
			return err
		}
		sh.report(ctx, stored)
	}
	return nil
}

// Accept releases every shard, and keeps what has been found so far from holding it again. The
// checkpoints are evidence too, so the caller must have emptied them.
func (d *Detector) Accept(ctx context.Context) error {
	for _, sh := range slices.Backward(d.shards) {
		if err := sh.takeReport(ctx); err != nil {
			return err
		}
		if err := sh.forgetSynced(ctx); err != nil {
			return err
		}
		info, err := sh.ns.LogInfo(ctx, sh.number)
		if err != nil {
			return err
		}
		// This is written even with no hold, so that a check which is about to store one looks at its evidence again.
		if err := sh.update(ctx, func(r *holdState) bool {
			r.Hold, r.AcceptedAt = nil, info.TimeStamp
			r.RestoredTo, r.ClosedAt = time.Time{}, time.Time{}
			return true
		}); err != nil {
			return err
		}
		sh.verdict.Store(nil)
	}
	d.ns.Nudge(Nudge, nil)
	return nil
}
