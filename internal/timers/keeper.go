// Package timers turns the wake times in the log into hints in DUE, when they are due.
//
// For each shard that it holds, it tails the log. Near hints wait in a timing
// wheel, and far ones in time windows in TIMERS. It needs no handlers, and two
// timekeepers on one shard only repeat each other.
package timers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/owner"
	"github.com/unless/unless/internal/rules"
)

const (
	// steadyAfter is how long a shard's run must last for earlier trouble to count as over.
	steadyAfter = 2 * time.Second
	// unservedAfter is longer than a shard takes to move from a process that has frozen.
	unservedAfter = 10 * time.Second
)

var errUnserved = errors.New("no process serves it, so its actions do not fire: at least one must be in Run")

// Handles is what a timekeeper uses on the broker. It publishes to DUE through Conn.
type Handles struct {
	Conn   *nats.Conn
	Logs   []jetstream.Stream
	Timers jetstream.Stream
	// Control says which process keeps each shard.
	Checkpoints, Control jetstream.KeyValue
	Labels               *index.Index
	// ApplyOperations applies each cancel-all and erase-all to the schedules that have arrived after it.
	ApplyOperations func(ctx context.Context, shard int, arrived map[rules.Label][]index.Stamped) error
}

// shared is what a timekeeper's shards have in common.
type shared struct {
	Handles
	ns     *broker.Namespace
	clock  clock.Clock
	losses *loss.Detector
}

// Keeper is one process's timekeeper.
type Keeper struct {
	// Unbalanced, which is set before Run, keeps it from taking shards from processes that are alive.
	Unbalanced bool

	shared
	born time.Time

	mu     sync.Mutex
	shards map[int]*shardKeeper
}

// New returns a timekeeper that is not yet running.
func New(ns *broker.Namespace, h Handles, clk clock.Clock, losses *loss.Detector) *Keeper {
	return &Keeper{shared: shared{Handles: h, ns: ns, clock: clk, losses: losses}, born: time.Now(), shards: make(map[int]*shardKeeper)}
}

// Run keeps time for this process's share of the shards until the context ends.
func (k *Keeper) Run(ctx context.Context) error {
	return k.owners().Compete(ctx, k.keep)
}

func (k *Keeper) owners() owner.Set {
	return owner.Set{
		Bucket: k.Control, Name: "lease", Count: len(k.Logs),
		Conn: k.Conn, Subject: k.ns.Subject("lease"), Health: k.ns.Health, Unbalanced: k.Unbalanced,
	}
}

// CheckServed reports each shard that no process has owned for a while.
func (k *Keeper) CheckServed(ctx context.Context) error {
	first, err := k.ns.LogInfo(ctx, 0)
	if err != nil {
		return err
	}
	for shard := range k.Logs {
		renewed, err := k.owners().RenewedAt(ctx, shard)
		if err != nil {
			return fmt.Errorf("read the owner of shard %d: %w", shard, err)
		}
		var unserved error
		// A process that has just started may be about to take the shard itself.
		if first.TimeStamp.Sub(renewed) > unservedAfter && time.Since(k.born) > unservedAfter {
			unserved = errUnserved
		}
		k.ns.Health.Report(ctx, health.UnservedShard, "shard "+strconv.Itoa(shard), unserved)
	}
	return nil
}

// keep runs one shard. After any error it starts again from the checkpoint, as after a crash, so there is one way to recover.
func (k *Keeper) keep(ctx context.Context, shard int) {
	defer k.report(ctx, shard, nil)
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		began := time.Now()
		opened, err := k.keepOnce(ctx, shard)
		switch {
		case ctx.Err() != nil || errors.Is(err, errOvertaken):
		case time.Since(began) > steadyAfter && opened:
			k.ns.Logger.InfoContext(ctx, "timers are interrupted, and start again from their checkpoint", "shard", shard, "error", err)
		default:
			k.report(ctx, shard, err)
		}
		if time.Since(began) > steadyAfter {
			backoff = retry.Backoff{}
		}
	}
}

func (k *Keeper) keepOnce(ctx context.Context, shard int) (opened bool, err error) {
	sk, err := openShard(ctx, k.shared, shard)
	if err != nil {
		return false, err
	}
	k.mu.Lock()
	k.shards[shard] = sk
	k.mu.Unlock()
	steady := time.AfterFunc(steadyAfter, func() { k.report(ctx, shard, nil) })
	defer func() {
		steady.Stop()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.shards[shard] == sk {
			delete(k.shards, shard)
		}
	}()
	return true, sk.run(ctx)
}

func (k *Keeper) report(ctx context.Context, shard int, err error) {
	if err != nil {
		err = fmt.Errorf("timers are interrupted, and will resume: %w", err)
	}
	k.ns.Health.Report(ctx, health.Timers, "shard "+strconv.Itoa(shard), err)
}

// Rest reports whether every shard is kept, by this keeper or one of the namespace's others, and has nothing to do before until.
func (k *Keeper) Rest(ctx context.Context, others ...*Keeper) (resting bool, until time.Time, err error) {
	for shard := range k.Logs {
		kept := false
		for _, keeper := range append([]*Keeper{k}, others...) {
			keeper.mu.Lock()
			sk := keeper.shards[shard]
			keeper.mu.Unlock()
			if sk == nil {
				continue
			}
			resting, next, err := sk.rest(ctx)
			if !resting || err != nil {
				return false, until, err
			}
			kept, until = true, clock.Sooner(until, next)
		}
		if !kept {
			return false, until, nil
		}
	}
	return true, until, nil
}

// Repair accepts any loss, and has every shard's timers rebuilt from the log, by whoever holds it or takes it next.
func (k *Keeper) Repair(ctx context.Context) error {
	if err := k.ns.RebuildTimers(ctx); err != nil {
		return err
	}
	if err := k.ns.SetClosed(ctx, false); err != nil {
		return err
	}
	return k.losses.Accept(ctx)
}
