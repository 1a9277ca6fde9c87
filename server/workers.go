package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// maxLongPolls bounds the claims, and apart from them the heartbeats that wait. Together they
// leave `unless serve` connections for the finishes and the commands.
const maxLongPolls = 1500

func (s *Server) worker() *dispatch.Worker { return engine.Of(s.scheduler).Worker }

func (s *Server) serveClaim(w http.ResponseWriter, r *http.Request) error {
	var request wire.ClaimRequest
	if err := readBody(w, r, wire.MaxBodyBytes, &request); err != nil {
		return err
	}
	bodyShareOf(r).release() // A claim keeps nothing of its body while it waits.
	most := 1
	if request.Max != nil {
		most = *request.Max
	}
	if most < 1 || most > wire.MaxClaimJobs {
		return input.Refuse("max", "must be from 1 to %d, not %d", wire.MaxClaimJobs, most)
	}
	if err := s.allowWait(w, request.Wait); err != nil {
		return err
	}
	// An empty answer here would make the worker ask again at once.
	if s.streaming.Err() != nil {
		return dispatch.ErrNotRunning
	}
	if !s.claims.TryAcquire(1) {
		return unavailable("too many claims are waiting on this server; let each worker claim for all its free slots at once")
	}
	defer s.claims.Release(1)
	waiting, cancel := context.WithTimeout(s.streaming, max(time.Duration(request.Wait), dispatch.ShortestPull))
	defer cancel()
	jobs, err := s.worker().Pull(r.Context(), request.Kind, most, waiting.Done())
	if err != nil {
		return err
	}
	body, err := wire.Marshal(wire.ClaimResult{Jobs: showAll(jobs, s.showJob)})
	if err != nil {
		s.worker().Release(r.Context(), jobs)
		return fmt.Errorf("encode the answer: %w", err)
	}
	if !deliverJSON(w, body) {
		s.worker().Release(r.Context(), jobs)
	}
	return nil
}

// deliverJSON answers, and reports whether the connection took all of it.
func deliverJSON(w http.ResponseWriter, body []byte) bool {
	if send(w, http.StatusOK, "application/json", append(body, '\n')) != nil {
		return false
	}
	err := http.NewResponseController(w).Flush()
	return err == nil || errors.Is(err, http.ErrNotSupported)
}

func (s *Server) showJob(job attempt.Job) wire.Job {
	shown := wire.Job{
		Token: job.Token.String(), Action: wire.ShowAction(job.Action), Payload: job.Payload, LeaseUntil: job.LeaseUntil.UTC(),
		TraceParent: job.Scheduled.TraceParent, TraceState: job.Scheduled.TraceState,
	}
	if s.worker().Telemetry.Baggage {
		shown.Baggage = job.Scheduled.Baggage
	}
	return shown
}

// allowWait checks a long poll's wait, and moves the connection's deadlines past it.
func (s *Server) allowWait(w http.ResponseWriter, wait wire.Duration) error {
	if wait < 0 || time.Duration(wait) > wire.MaxWorkerWait {
		return input.Refuse("wait", "must be from 0s to 60s")
	}
	connection, deadline := http.NewResponseController(w), time.Now().Add(time.Duration(wait)+s.readTimeout+writeTimeout)
	_, _ = connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline)
	return nil
}

func (s *Server) serveHeartbeat(w http.ResponseWriter, r *http.Request) error {
	var request wire.HeartbeatRequest
	err := readBody(w, r, wire.MaxHeartbeatBytes, &request)
	if err != nil {
		return err
	}
	if len(request.Tokens) == 0 {
		return input.Refuse("tokens", "must not be empty")
	}
	tokens := make([]attempt.RemoteToken, len(request.Tokens))
	for i, text := range request.Tokens {
		if tokens[i], err = attempt.ParseRemoteToken("tokens", text); err != nil {
			return err
		}
	}
	if err := s.allowWait(w, request.Wait); err != nil {
		return err
	}
	var waitOver <-chan struct{}
	// Over the bound a heartbeat does not wait, but it still renews: a refusal would cost the worker its jobs.
	if request.Wait > 0 && s.heartbeats.TryAcquire(1) {
		defer s.heartbeats.Release(1)
		waiting, cancel := context.WithTimeout(s.streaming, time.Duration(request.Wait))
		defer cancel()
		waitOver = waiting.Done()
		bodyShareOf(r).yieldBy(cancel)
	}
	beats, err := s.worker().Heartbeat(r.Context(), tokens, waitOver)
	if err != nil {
		return err
	}
	jobs := make([]wire.JobStatus, len(beats))
	for i, beat := range beats {
		jobs[i] = wire.JobStatus{Token: request.Tokens[i], Status: string(beat.Status), LeaseUntil: beat.LeaseUntil.UTC()}
	}
	// The answer repeats the tokens, so a client that is slow to read it holds as much as a slow sender.
	bodyShareOf(r).yieldBy(func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
	return sendJSON(w, wire.HeartbeatResult{Jobs: jobs})
}

func (s *Server) finish(ctx context.Context, request wire.FinishRequest) (wire.FinishResult, error) {
	token, err := attempt.ParseRemoteToken("token", request.Token)
	if err != nil {
		return wire.FinishResult{}, err
	}
	result, holds, err := resultOf(request)
	if err != nil {
		return wire.FinishResult{}, err
	}
	// The work has been done, so its result is recorded even if the worker goes away now.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.readTimeout)
	defer cancel()
	finished, err := s.worker().Finish(ctx, token, result, holds)
	if !finished.Recorded {
		return wire.FinishResult{Outcome: wire.FinishLost}, err
	}
	var show showing = func(a action.Action) wire.Action { return s.showWithWhy(ctx, a, finished.Standing, s.readRecent) }
	return wire.FinishResult{Outcome: wire.FinishRecorded, Action: show.ifAny(finished.Action)}, err
}

var busyScopes = map[string]attempt.Scope{"": attempt.HoldAction, "tenant": attempt.HoldTenant, "kind": attempt.HoldKind}

func resultOf(r wire.FinishRequest) (result rules.Finish, holds attempt.Scope, err error) {
	result = rules.Finish{Ending: rules.Ending(r.Result), Error: r.Error}
	if r.After != nil {
		result.Snooze = time.Duration(*r.After)
	}
	if result.Output.Data, err = command.EncodeOutput(r.Output); err != nil {
		return result, holds, err
	}
	holds, known := busyScopes[r.Busy]
	switch result.Ending {
	case rules.EndSuccess, rules.EndError, rules.EndPermanent, rules.EndSnooze, rules.EndShutdown:
	default:
		return result, holds, input.Refuse("result", "must be success, error, permanent, snooze or shutdown")
	}
	switch snoozes := result.Ending == rules.EndSnooze; {
	case result.Ending == rules.EndSuccess && r.Error != "":
		err = input.Refuse("error", "cannot go with the result success")
	case result.Ending != rules.EndSuccess && result.Output.Data != nil:
		err = input.Refuse("output", "is only for the result success")
	case !snoozes && r.After != nil:
		err = input.Refuse("after", "is only for the result snooze")
	case !snoozes && r.Busy != "":
		err = input.Refuse("busy", "is only for the result snooze")
	case snoozes && r.After == nil:
		err = input.Refuse("after", "is missing: a snooze says how long to wait")
	case result.Snooze < 0:
		err = input.Refuse("after", "must not be negative")
	case !known:
		err = input.Refuse("busy", "must be kind or tenant")
	}
	return result, holds, err
}
