package server

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/wire"
)

// ingestTimeout bounds all the commands of a request, which would otherwise each wait for a broker that is away.
// It leaves the answer time to reach a sender that waits for 30 seconds.
const ingestTimeout = 20 * time.Second

func (s *Server) serveIngest(w http.ResponseWriter, r *http.Request) error {
	rules, err := s.settings.Load().rulesFor(grantOf(r.Context()))
	if err != nil {
		closeAfterAnswer(w, r)
		return err
	}
	limit := int64(wire.MaxBodyBytes)
	if !saysOneEvent(r.Header) {
		endTurn, err := s.takeBatchTurn(w, r)
		if err != nil {
			return err
		}
		defer endTurn()
		limit = wire.MaxBatchBytes
	}
	body, err := readBytes(w, r, limit)
	if err != nil {
		return err
	}
	posted, err := readPosted(r.Header, body, s.scheduler.Now())
	if err != nil {
		return err
	}
	answer, err := s.ingest(traced(r), rules, posted)
	bodyShareOf(r).release()
	if err != nil {
		return err
	}
	return sendJSON(w, answer)
}

// rulesFor leaves out the rules of the kinds that a token may not reach, so that it can neither use nor learn of them.
func (s *settings) rulesFor(grant access.Grant) ([]eventrule.Rule, error) {
	rules := slices.DeleteFunc(slices.Clone(s.rules), func(r eventrule.Rule) bool { return !grant.Reaches(r.Kind) })
	switch {
	case len(eventrule.Kinds(rules, source.HTTP)) > 0:
		return rules, nil
	case grant.Limited():
		return nil, deniedKind(grant, "it may not post events: none of those has a rule for them")
	}
	return nil, newProblem(http.StatusNotFound, wire.CodeNotFound,
		"this server has no rule for posted events, so nothing was done; "+
			`add a [[kinds.NAME.on]] with no source, or with source = "http", to its configuration file (Rules in Go)`)
}

func (s *Server) ingest(ctx context.Context, rules []eventrule.Rule, posted postedEvents) (wire.IngestResult, error) {
	events := showAll(posted.events, func(e postedEvent) source.Event {
		if e.malformed != nil {
			return eventrule.SetAside(rules, source.HTTP, e.Event, e.malformed)
		}
		return eventrule.Apply(rules, source.HTTP, e.Event)
	})
	ctx, cancel := context.WithTimeout(ctx, ingestTimeout)
	defer cancel()
	results := engine.Of(s.scheduler).Sources.Post(ctx, events)
	if err := s.askToRepeat(ctx, events, results); err != nil {
		return wire.IngestResult{}, err
	}
	// A sender of one event looks only at the status.
	if !posted.batch && posted.events[0].malformed != nil {
		return wire.IngestResult{}, newProblem(http.StatusBadRequest, wire.CodeInvalid, "%v", posted.events[0].malformed)
	}
	answer := wire.IngestResult{Events: make([]wire.EventResult, len(events))}
	for i, event := range events {
		answer.Events[i] = showEventResult(event, results[i])
	}
	return answer, nil
}

// askToRepeat returns an error if any command is neither recorded nor set aside. Its status is
// 503 whatever the cause, since senders of CloudEvents do not repeat a request after a 400 or a 507.
func (s *Server) askToRepeat(ctx context.Context, events []source.Event, results [][]source.Result) error {
	var cause *wire.Problem
	var eventID, kind string
	for i, event := range events {
		for j, result := range results[i] {
			// A command that was not tried has an error of no known cause, so look on for the one that held it up.
			if result.Err != nil && !result.SetAside && (cause == nil || cause.Code == wire.CodeInternal) {
				cause, eventID, kind = problemOf(result.Err), event.ID, event.Commands[j].Kind
			}
		}
	}
	if cause == nil {
		return nil
	}
	if cause.Code == wire.CodeInternal {
		s.logger.ErrorContext(ctx, "a posted event's command failed", "kind", kind, "error", cause.Detail)
	}
	return unavailable("send the request again, which is safe although a part may be recorded: "+
		"the event %.128q failed for the kind %s: %s", eventID, kind, cause.Detail)
}

func showEventResult(event source.Event, results []source.Result) wire.EventResult {
	shown := wire.EventResult{ID: event.ID, Type: event.Type, Results: []wire.RuleResult{}}
	for i, c := range event.Commands {
		result := wire.RuleResult{Kind: c.Kind, Do: string(c.Operation), Key: c.Key, Outcome: results[i].Decision.Outcome}
		if err := results[i].Err; err != nil {
			result.SetAside = plainWords.Replace(err.Error())
		}
		shown.Results = append(shown.Results, result)
	}
	for _, unusable := range event.Unusable {
		cause := plainWords.Replace(unusable.Cause.Error())
		shown.Results = append(shown.Results, wire.RuleResult{Kind: unusable.Kind, SetAside: cause})
	}
	shown.Matched = len(shown.Results) > 0
	return shown
}
