// Package dispatcher shares out a namespace's due work, and keeps to the limits that span the fleet.
//
// One process at a time is the [Dispatcher]. It follows the stream DUE, takes each queue's tenants in turn, and grants
// their hints to the workers that have free slots. Each worker has a [Client], which reports what became of them.
// Grants and reports are plain messages, and may be lost: a hint stays in DUE until a worker has reported that it is
// done, and the log still decides every start.
package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/owner"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// steadyAfter is how long a run must last for its end to count as an interruption, and not as trouble.
	steadyAfter = 10 * time.Second
	// failuresToReport is how often in a row something must fail to count as trouble. An election explains fewer.
	failuresToReport = 3
	// troubleLife outlasts the pause between two failures.
	troubleLife = 5 * time.Second
)

// Dispatcher grants hints to the workers, while this process owns that job.
type Dispatcher struct {
	due.Stream
	Clock   clock.Clock
	Control jetstream.KeyValue
	Shards  int
	// LeaseUntil reads until when an attempt on a hint's timeline has its lease. It returns the zero time if none does.
	LeaseUntil func(context.Context, hint.Hint) (time.Time, error)
	// Local, if set, is the client in this process. Its messages need not go through the broker.
	Local *Client
}

// Run competes for the job until the context ends.
func (d Dispatcher) Run(ctx context.Context) error {
	owners := owner.Set{
		Bucket: d.Control, Name: "dispatcher", Count: 1,
		Conn: d.JS.Conn(), Subject: d.Namespace.Subject("lease", "dispatcher"), Health: d.Namespace.Health,
	}
	return owners.Compete(ctx, func(ctx context.Context, _ int) { d.keep(ctx) })
}

// keep starts again from DUE after any error, as after a crash, so there is one way to recover.
func (d Dispatcher) keep(ctx context.Context) {
	var backoff retry.Backoff
	for failures := 0; ctx.Err() == nil; _ = backoff.Wait(ctx) {
		began := time.Now()
		err := newRun(d).run(ctx)
		failures++
		if time.Since(began) > steadyAfter {
			failures, backoff = 0, retry.Backoff{}
		}
		switch {
		case ctx.Err() != nil:
		case failures < failuresToReport:
			d.Namespace.Logger.InfoContext(ctx, "the dispatcher is interrupted, and starts again from DUE", "error", err)
		default:
			d.reportTrouble(ctx, "the dispatcher", err)
			_, _ = d.Namespace.Provide(ctx) // DUE may have been deleted.
		}
	}
}

func (d Dispatcher) reportTrouble(ctx context.Context, part string, err error) {
	d.Namespace.Health.ReportFor(ctx, troubleLife, health.Queue, part, fmt.Errorf("due actions cannot be handed out: %w", err))
}
