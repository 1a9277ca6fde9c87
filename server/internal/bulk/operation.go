package bulk

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/wire"
)

const pollEvery = time.Second

// operationStamp is zero for none. An early stamp also undoes what has run since, so it is as late as it can be.
func (r *Run) operationStamp(began time.Time, sparesSome bool) time.Time {
	stamp := r.request.IssuedAt
	if !r.asOf.given() {
		return stamp
	}
	latest := began
	if sparesSome {
		latest = r.asOf.At.Add(-time.Nanosecond)
	}
	if stamp.IsZero() || stamp.After(latest) {
		return latest
	}
	return stamp
}

// operate stores a cancel-all, and waits until it is done.
func (r *Run) operate(ctx context.Context, stamp time.Time) error {
	filter := r.scope.filter
	request := wire.CancelAllRequest{
		Tag: filter.Labels.Tag, Tenant: filter.Labels.Tenant, Kind: filter.Kind,
		IssuedAt: stamp, Force: r.request.Force, Reason: r.request.Reason,
	}
	operation, err := r.engine.ExecuteAll(context.WithoutCancel(ctx), request.Command())
	if err != nil {
		return err
	}
	r.tally.change(func(report *wire.BulkReport) { report.Operation = operation.ID })

	var polling sync.WaitGroup
	defer polling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	polling.Go(func() { r.follow(ctx, operation.ID) })
	_, err = r.engine.AwaitOperation(ctx, operation.ID)
	return err
}

// follow shows how far an operation has come. Its outcomes are no use as counts: they include what had ended before.
func (r *Run) follow(ctx context.Context, id string) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		operation, err := r.engine.Operation(ctx, id)
		if err != nil {
			continue // The wait reports an error that lasts.
		}
		answers := 0
		for _, count := range operation.Outcomes {
			answers += count
		}
		r.tally.change(func(report *wire.BulkReport) { report.Done = max(report.Done, min(answers, report.Total)) })
	}
}
