// Package lease spreads numbered jobs over the processes that compete for them.
// A lease only saves work: for a while, two processes may both think they hold one.
package lease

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
	// round is how often leases are renewed and looked at.
	round = 1500 * time.Millisecond
	// lapse is how long a lease may go unrenewed. Each rival times it by its own
	// monotonic clock, so clocks need not agree.
	lapse        = 4 * time.Second
	pingPatience = 200 * time.Millisecond
	releaseTries = 3
	// declineFor is how long a process leaves a lease to the others after its job has given up.
	declineFor = time.Minute
)

// Set is a group of leases.
type Set struct {
	Bucket jetstream.KeyValue
	// Name prefixes the keys in the bucket.
	Name  string
	Count int
	Conn  *nats.Conn
	// Subject prefixes the messages by which rivals hear of a release, or of a death.
	Subject string
	Health  *health.Tracker
}

type rival struct {
	Set
	id     string
	job    func(context.Context, int)
	leases []lease
	jobs   sync.WaitGroup
}

type lease struct {
	holder    string
	revision  uint64
	unchanged time.Time
	// stop is set while this process does the job.
	stop context.CancelFunc
	// returned is closed when the job has returned.
	returned   chan struct{}
	declinedAt time.Time
}

// declines reports whether the job has lately given up by itself. Its lease then lapses.
func (l *lease) declines() bool {
	if l.stop != nil {
		select {
		case <-l.returned:
			l.stop()
			l.stop, l.declinedAt = nil, time.Now()
		default:
		}
	}
	return !l.declinedAt.IsZero() && time.Since(l.declinedAt) < declineFor
}

// Compete runs job for each lease while this process holds it. When the context
// ends, it waits for the jobs and hands the leases over. A job that returns by itself leaves its lease to the others for a minute.
func (s Set) Compete(ctx context.Context, job func(ctx context.Context, number int)) error {
	r := &rival{Set: s, id: nuid.Next(), job: job, leases: make([]lease, s.Count)}
	released := clock.NewBell()
	for subject, heard := range map[string]nats.MsgHandler{
		s.Subject + ".alive." + r.id: func(ping *nats.Msg) { _ = ping.Respond(nil) },
		s.Subject + ".released":      func(*nats.Msg) { released.Ring() },
	} {
		sub, err := s.Conn.Subscribe(subject, heard)
		if err != nil {
			return err
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	defer r.release(ctx)

	ticker := time.NewTicker(round)
	defer ticker.Stop()
	defer s.Health.Report(ctx, health.Leases, s.Name, nil)
	for renewed := time.Now(); ; {
		// While the broker is away the jobs go on: no one can have taken them.
		switch err := r.playRound(ctx); {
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

// RenewedAt returns the broker's time on a lease's last renewal or release, or the zero time.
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

func (r *rival) playRound(ctx context.Context) error {
	held := map[string][]int{}
	alive := map[string]bool{"": false, r.id: true}
	for n := range r.leases {
		l := &r.leases[n]
		if l.declines() {
			continue
		}
		if l.stop == nil {
			if err := r.look(ctx, n); err != nil {
				return err
			}
		}
		if _, asked := alive[l.holder]; !asked {
			alive[l.holder] = r.mayBeAlive(ctx, l.holder)
		}
		if l.holder == r.id || !alive[l.holder] || time.Since(l.unchanged) > lapse {
			if err := r.take(ctx, n); err != nil {
				return err
			}
		}
		held[l.holder] = append(held[l.holder], n)
	}
	for _, theirs := range held {
		if len(theirs) > len(held[r.id])+1 {
			return r.take(ctx, theirs[0])
		}
	}
	return nil
}

// take writes this process's name, and starts or stops the job by who then holds the lease.
func (r *rival) take(ctx context.Context, n int) error {
	l := &r.leases[n]
	brief, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	revision, err := kv.Swap(brief, r.Bucket, r.key(n), []byte(r.id), l.revision)
	switch {
	case err == nil:
		l.holder, l.revision = r.id, revision
	case retry.Conflict(err):
		err = r.look(ctx, n)
	}
	if l.holder == r.id && l.stop == nil {
		var holding context.Context
		holding, l.stop = context.WithCancel(ctx)
		returned := make(chan struct{})
		l.returned = returned
		r.jobs.Go(func() {
			defer close(returned)
			r.job(holding, n)
		})
	} else if l.holder != r.id && l.stop != nil {
		l.stop()
		l.stop = nil
	}
	return err
}

func (r *rival) look(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	holder, revision, err := kv.Load(ctx, r.Bucket, r.key(n))
	if l := &r.leases[n]; err == nil && (revision != l.revision || l.unchanged.IsZero()) {
		l.holder, l.revision, l.unchanged = string(holder), revision, time.Now()
	}
	return err
}

// mayBeAlive is false if the broker knows that the holder's connection is gone.
func (r *rival) mayBeAlive(ctx context.Context, holder string) bool {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	_, err := r.Conn.RequestWithContext(ctx, r.Subject+".alive."+holder, nil)
	return !errors.Is(err, nats.ErrNoResponders)
}

func (r *rival) release(ctx context.Context) {
	r.jobs.Wait()
	if !r.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), round)
	defer cancel()
	// If this fails, the rivals find that no one answers for the leases.
	var releasing sync.WaitGroup
	for n := range r.leases {
		releasing.Go(func() {
			// The stop may have cut short a write that landed, or is about to.
			for range releaseTries {
				if l := &r.leases[n]; r.look(ctx, n) == nil && l.holder == r.id {
					if _, err := kv.Swap(ctx, r.Bucket, r.key(n), nil, l.revision); retry.Conflict(err) {
						continue
					}
				}
				return
			}
		})
	}
	releasing.Wait()
	_ = r.Conn.Publish(r.Subject+".released", nil)
}

func (s Set) key(n int) string { return s.Name + "." + strconv.Itoa(n) }
