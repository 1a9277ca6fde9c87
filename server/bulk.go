package server

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/bulk"
	"github.com/unless/unless/server/internal/index"
)

const (
	// maxBulkRuns counts dry runs too. Each holds a few pages in memory.
	maxBulkRuns   = 16
	progressEvery = 250 * time.Millisecond
)

// These end a run early.
var (
	errStopAsked      = errors.New("it was asked to stop")
	errServerStopping = errors.New("the server is stopping")
)

func (s *Server) serveBulk(w http.ResponseWriter, r *http.Request) error {
	var request wire.BulkRequest
	// A batch's limit has room for as many keys as a list may have.
	if err := readBody(w, r, wire.MaxBatchBytes, &request); err != nil {
		return err
	}
	bodyShareOf(r).release()
	ctx := traced(r)
	run, err := bulk.New(ctx, s.bulkConfig(ctx), request)
	if err != nil {
		return err
	}
	if !request.DryRun {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	id := run.Report().ID
	if !s.bulkRuns.add(id, bulkRun{stop: stop, durable: run.Durable() && !request.DryRun}) {
		return unavailable("%d bulk commands are under way, which is the limit; try again later", maxBulkRuns)
	}
	defer s.bulkRuns.remove(id)
	defer context.AfterFunc(s.streaming, func() { stop(errServerStopping) })()
	if c, ok := ctx.Value(credentialKey{}).(credential); ok {
		defer context.AfterFunc(c.inForce, func() { stop(errWithdrawn) })()
	}
	w.Header().Set("Content-Type", wire.ExportContentType)
	w.Header().Set("X-Accel-Buffering", "no")
	s.streamBulk(ctx, &lineWriter{buffer: bufio.NewWriter(w), control: http.NewResponseController(w)}, run, request)
	return nil
}

func (s *Server) bulkConfig(ctx context.Context) bulk.Config {
	return bulk.Config{
		Scheduler: s.scheduler, Index: s.index, ReadTimeout: s.readTimeout, CatchUpTimeout: s.catchUpTimeout,
		Filter:   func(f wire.Filter, now time.Time) (index.Filter, error) { return s.indexFilter(ctx, f, now) },
		Next:     s.nextOfRetry,
		Describe: func(err error) string { return problemOf(err).Detail },
	}
}

// streamBulk takes no notice of a write that fails, as the run goes on without its caller.
func (s *Server) streamBulk(ctx context.Context, out *lineWriter, run *bulk.Run, request wire.BulkRequest) {
	sendReport := func(report wire.BulkReport) {
		_ = out.write(report)
		_ = out.flush("")
	}
	sendReport(run.Report())
	finished := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				sendReport(run.Report())
			case <-finished:
				return
			}
		}
	})
	err := run.Do(ctx, func(line wire.BulkItemLine) {
		if request.Each {
			_ = out.write(line)
		}
	})
	close(finished)
	reporting.Wait()

	end := run.Report()
	end.Type = wire.BulkEnd
	if err != nil {
		end.Unfinished = describeUnfinished(err, end)
	}
	// The caller may have left, and then this is the only account.
	if !request.DryRun && (err != nil || end.Errors > 0) {
		s.logger.WarnContext(ctx, "a bulk command did not deal with all that match",
			"command", request.Command, "done", end.Done, "total", end.Total, "errors", end.Errors, "cause", err)
	}
	sendReport(end)
}

func describeUnfinished(err error, end wire.BulkReport) string {
	cause := problemOf(err).Detail
	if errors.Is(err, errStopAsked) || errors.Is(err, errServerStopping) || errors.Is(err, errWithdrawn) {
		cause = err.Error()
	}
	if end.Operation != "" {
		return "The counts are not whole, as " + cause + ". The operation is stored, and finishes all the same."
	}
	return "It ended early, as " + cause + ". Give the command again for the rest."
}

func (s *Server) stopBulk(_ context.Context, r wire.BulkStopRequest) (wire.Status, error) {
	run, found := s.bulkRuns.find(r.ID)
	switch {
	case !found:
		return wire.Status{}, newProblem(http.StatusNotFound, wire.CodeNotFound,
			"this server is not carrying out a bulk command %.64q; it has ended, or another server has it", r.ID)
	case run.durable:
		return wire.Status{}, input.Refuse("id", "names a cancel by tag or tenant, which is stored and cannot be stopped")
	}
	run.stop(errStopAsked)
	return wire.Status{Status: "stopping"}, nil
}

// checkBulk asks for the role read where the answer tells of actions that the request has not changed or named.
func checkBulk(g access.Grant, r *wire.BulkRequest) error {
	switch {
	case !r.DryRun && !g.HasAny(access.Schedule):
		return denied(g, "may only make a dry run, as a bulk command needs the role schedule")
	case (r.DryRun || r.Filter != nil) && !g.HasAny(access.Read):
		return denied(g, "may not give a filter or make a dry run, which needs the role read")
	case r.Filter.Parsed().Kind != "":
		return checkKind(g, r.Filter.Parsed().Kind)
	}
	for _, ref := range r.Actions {
		if err := checkKind(g, ref.Kind); err != nil {
			return err
		}
	}
	return nil
}

type bulkRun struct {
	stop    context.CancelCauseFunc
	durable bool
}

// bulkRuns has the runs under way, by ids that only their callers know. Its zero value is ready for use.
type bulkRuns struct {
	mu   sync.Mutex
	byID map[string]bulkRun
}

func (b *bulkRuns) add(id string, run bulkRun) (hadRoom bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.byID) >= maxBulkRuns {
		return false
	}
	if b.byID == nil {
		b.byID = map[string]bulkRun{}
	}
	b.byID[id] = run
	return true
}

func (b *bulkRuns) find(id string) (run bulkRun, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	run, found = b.byID[id]
	return run, found
}

func (b *bulkRuns) remove(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byID, id)
}
