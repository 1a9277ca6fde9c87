// Package owner decides which process does a background job for each shard. The owner's id is a key in a bucket.
//
// Ownership only saves work. A process that is cut off or suspended learns late that its shard was
// taken, so for a while two processes may do the same job. Every job must be correct when they do.
package owner

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
)

const (
	// interval is how often a process renews its own keys and reads the others.
	interval = 1500 * time.Millisecond
	// lapse is how long a key may go unrenewed before it is taken. Each process times it by its own
	// monotonic clock, so clocks need not agree.
	lapse        = 4 * time.Second
	pingPatience = 200 * time.Millisecond
	releaseTries = 3
	// declineFor is how long a process leaves a shard to the others after its job has given up.
	declineFor = time.Minute
)

// Set is one job on Count shards.
type Set struct {
	Bucket jetstream.KeyValue
	// Name prefixes the keys in the bucket.
	Name  string
	Count int
	Conn  *nats.Conn
	// Subject prefixes the messages by which the processes hear of a release, or of a death.
	Subject string
	Health  *health.Tracker
	// Unbalanced leaves each shard with its owner for as long as that is alive.
	Unbalanced bool
	// MakesRoom says that the job frees storage. While there is no room to store an owner, every process does it.
	MakesRoom bool
}

// candidate is one process that competes for a set.
type candidate struct {
	Set
	id     string
	job    func(context.Context, int)
	shards []shard
	jobs   sync.WaitGroup
}

// shard is what this process knows of one key.
type shard struct {
	owner     string
	revision  uint64
	changedAt time.Time
	// stop is set while this process does the job.
	stop context.CancelFunc
	// returned is closed when the job has returned.
	returned   chan struct{}
	declinedAt time.Time
}

// declines reports whether the job has lately given up by itself. Its key is then left to lapse.
func (sh *shard) declines() bool {
	if sh.stop != nil {
		select {
		case <-sh.returned:
			sh.stop()
			sh.stop, sh.declinedAt = nil, time.Now()
		default:
		}
	}
	return !sh.declinedAt.IsZero() && time.Since(sh.declinedAt) < declineFor
}

// Compete runs job for each shard while this process owns it. When the context ends, it waits for the
// jobs and hands the shards over. A job that returns by itself leaves its shard to the others for a minute.
func (s Set) Compete(ctx context.Context, job func(ctx context.Context, number int)) error {
	c := &candidate{Set: s, id: nuid.Next(), job: job, shards: make([]shard, s.Count)}
	released := clock.NewBell()
	for subject, heard := range map[string]nats.MsgHandler{
		s.Subject + ".alive." + c.id: func(ping *nats.Msg) { _ = ping.Respond(nil) },
		s.Subject + ".released":      func(*nats.Msg) { released.Ring() },
	} {
		sub, err := s.Conn.Subscribe(subject, heard)
		if err != nil {
			return err
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	defer c.release(ctx)

	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	defer s.Health.Report(ctx, health.Leases, s.Name, nil)
	for renewed := time.Now(); ; {
		// While the broker is away the jobs go on: no one can have taken them.
		switch err := c.rebalance(ctx); {
		case err == nil:
			renewed = time.Now()
			s.Health.Report(ctx, health.Leases, s.Name, nil)
		case ctx.Err() == nil && time.Since(renewed) > lapse:
			s.Health.Report(ctx, health.Leases, s.Name, fmt.Errorf("leases cannot be taken or renewed: %w", err))
		}
		select {
		case <-ticker.C:
		case <-released:
		case <-ctx.Done():
			return nil
		}
	}
}

// RenewedAt returns the broker's time on a shard's last renewal or release, or the zero time.
func (s Set) RenewedAt(ctx context.Context, n int) (time.Time, error) {
	entry, err := s.Bucket.Get(ctx, s.key(n))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	return entry.Created(), nil
}

// rebalance renews this process's shards, and takes those whose owner is gone or silent. It then takes
// one more from a process that has at least two more than this one, so the shares even out and then stay put.
func (c *candidate) rebalance(ctx context.Context) error {
	owned := map[string][]int{}
	alive := map[string]bool{"": false, c.id: true}
	for n := range c.shards {
		sh := &c.shards[n]
		if sh.declines() {
			continue
		}
		if sh.stop == nil {
			if err := c.read(ctx, n); err != nil {
				return err
			}
		}
		if _, asked := alive[sh.owner]; !asked {
			alive[sh.owner] = c.mayBeAlive(ctx, sh.owner)
		}
		if sh.owner == c.id || !alive[sh.owner] || time.Since(sh.changedAt) > lapse {
			if err := c.take(ctx, n); err != nil {
				return err
			}
		}
		owned[sh.owner] = append(owned[sh.owner], n)
	}
	for _, theirs := range owned {
		if len(theirs) > len(owned[c.id])+1 && !c.Unbalanced {
			return c.take(ctx, theirs[0])
		}
	}
	return nil
}

// take writes this process's name, and starts or stops the job by who then owns the shard.
func (c *candidate) take(ctx context.Context, n int) error {
	sh := &c.shards[n]
	revision, err := c.writeName(ctx, n)
	switch {
	case err == nil:
		sh.owner, sh.revision = c.id, revision
	case retry.Conflict(err):
		err = c.read(ctx, n)
	case retry.Full(err) && c.MakesRoom:
		sh.owner, err = c.id, nil
	}
	if sh.owner == c.id && sh.stop == nil {
		var owning context.Context
		owning, sh.stop = context.WithCancel(ctx)
		returned := make(chan struct{})
		sh.returned = returned
		c.jobs.Go(func() {
			defer close(returned)
			c.job(owning, n)
		})
	} else if sh.owner != c.id && sh.stop != nil {
		sh.stop()
		sh.stop = nil
	}
	return err
}

// writeName awaits its answer even through a stop. The release could otherwise read the key before the write has landed.
func (c *candidate) writeName(ctx context.Context, n int) (revision uint64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if c.Conn.IsConnected() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	return kv.Swap(ctx, c.Bucket, c.key(n), []byte(c.id), c.shards[n].revision)
}

func (c *candidate) read(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	owner, revision, err := kv.Load(ctx, c.Bucket, c.key(n))
	if sh := &c.shards[n]; err == nil && (revision != sh.revision || sh.changedAt.IsZero()) {
		sh.owner, sh.revision, sh.changedAt = string(owner), revision, time.Now()
	}
	return err
}

// mayBeAlive is false if the broker knows that the owner's connection is gone.
func (c *candidate) mayBeAlive(ctx context.Context, owner string) bool {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	_, err := c.Conn.RequestWithContext(ctx, c.Subject+".alive."+owner, nil)
	return !errors.Is(err, nats.ErrNoResponders)
}

func (c *candidate) release(ctx context.Context) {
	c.jobs.Wait()
	if !c.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), interval)
	defer cancel()
	// If this fails, the others find that the owner does not answer, and take its shards.
	var releasing sync.WaitGroup
	for n := range c.shards {
		releasing.Go(func() {
			// A write that got no answer may have landed.
			for range releaseTries {
				if sh := &c.shards[n]; c.read(ctx, n) == nil && sh.owner == c.id {
					if _, err := kv.Swap(ctx, c.Bucket, c.key(n), nil, sh.revision); retry.Conflict(err) {
						continue
					}
				}
				return
			}
		})
	}
	releasing.Wait()
	_ = c.Conn.Publish(c.Subject+".released", nil)
}

func (s Set) key(n int) string { return s.Name + "." + strconv.Itoa(n) }
