package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/owner"
)

// steadyAfter is how long reading must go well for its next error to count as a new one.
const steadyAfter = 5 * time.Second

// reader is one kind's reader of one source. Every process has one, and the one that owns the job reads.
type reader struct {
	Config
	bucket jetstream.KeyValue
	conn   *nats.Conn
	// spec is replaced only by one with the same names.
	spec     atomic.Pointer[Spec]
	progress progress
}

// run competes for the job until the context ends.
func (r *reader) run(ctx context.Context) error {
	name := "reader." + r.spec.Load().address()
	return owner.Set{
		Bucket: r.bucket, Name: name, Count: 1,
		Conn: r.conn, Subject: r.Namespace.Subject("lease", name), Health: r.Namespace.Health,
		// Only the actions that this job lets start can relieve storage that is too full to name an owner.
		MakesRoom: true,
	}.Compete(ctx, func(ctx context.Context, _ int) { r.keep(ctx) })
}

// keep reads while this process owns the job. After any error it starts again from the stored position, as after a crash.
func (r *reader) keep(ctx context.Context) {
	// A job that was lost and won again may not have ended yet.
	r.progress.turn.Lock()
	defer r.progress.turn.Unlock()
	r.progress.update(func(s *standing) { *s = standing{owned: true} })
	defer r.progress.update(func(s *standing) { *s = standing{} })
	defer r.report(ctx, nil)

	stopAnswering, err := r.answerOthers(ctx)
	if err != nil {
		r.Namespace.Logger.WarnContext(ctx, "a source is left to other processes", "error", err)
		return
	}
	defer stopAnswering()

	failingSince := time.Time{}
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		s := &session{reader: r, key: keyOf(r.bucket, *r.spec.Load())}
		began := time.Now()
		err := s.run(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case s.worked && time.Since(began) > steadyAfter:
			failingSince, backoff = time.Now(), retry.Backoff{}
		case failingSince.IsZero():
			failingSince = began
		}
		// An election or a reconnect soon mends itself, and is no trouble.
		if time.Since(failingSince) < retry.Patience && !errors.Is(err, jetstream.ErrStreamNotFound) {
			err = nil
		}
		r.progress.update(func(s *standing) { *s = standing{owned: true, problem: err} })
		r.report(ctx, err)
	}
}

func (r *reader) report(ctx context.Context, err error) {
	if err != nil {
		err = fmt.Errorf("the actions that it can cancel wait until it has been read: %w", err)
	}
	r.Namespace.Health.Report(ctx, health.Source, r.spec.Load().title(), err)
}
