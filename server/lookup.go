package server

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/history"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// lookupsAtOnce bounds the reads of one lookup, and so the payloads that it holds in memory.
const lookupsAtOnce = 8

// lookup reads the log itself, as a timeline does.
func (s *Server) lookup(ctx context.Context, request wire.LookupRequest) (wire.LookupResult, error) {
	if err := input.ValidateName("kind", request.Kind); err != nil {
		return wire.LookupResult{}, err
	}
	if len(request.Keys) > wire.MaxLookupKeys {
		return wire.LookupResult{}, input.Refuse("keys", "has too many entries; the limit is %d", wire.MaxLookupKeys)
	}
	result := wire.LookupResult{Keys: make([]wire.KeySummary, len(request.Keys))}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(lookupsAtOnce)
	for i, key := range request.Keys {
		reads.Go(func() (err error) {
			result.Keys[i], err = s.summarize(ctx, request.Kind, key)
			return err
		})
	}
	return result, reads.Wait()
}

func (s *Server) summarize(ctx context.Context, kind, key string) (wire.KeySummary, error) {
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	summary := wire.KeySummary{Actions: []wire.ActionSummary{}}
	log := eventlog.Of(s.scheduler.Store())
	last, err := log.Last(ctx, kind, key)
	if err != nil {
		return summary, err
	}
	for _, remembered := range last.Timeline.Cancels {
		if remembered.ID == "" && remembered.IssuedAt.After(summary.CancelledAt) {
			summary.CancelledAt = remembered.IssuedAt.UTC()
		}
	}
	for _, a := range last.Timeline.Actions() {
		shown := wire.ActionSummary{
			ID: a.ID, State: a.State, Version: a.Version, IssuedAt: a.IssuedAt.UTC(), DueAt: a.DueAt.UTC(),
			AskedAt:  a.AskedAt.UTC(),
			SeriesID: a.SeriesID, Tenant: a.Tenant, Tags: a.Tags,
			Priority: a.Priority,
		}
		if a.State == action.StateWaiting {
			shown.PayloadSHA256, err = hashPayload(ctx, log, last, a.ID)
			if err != nil {
				return summary, err
			}
		}
		summary.Actions = append(summary.Actions, shown)
	}
	return summary, nil
}

// hashPayload returns no hash for a payload that cannot be decoded, or has been erased since the record was read.
func hashPayload(ctx context.Context, log *eventlog.Store, last eventlog.Record, id string) (string, error) {
	payload, err := history.PlainCurrentPayload(ctx, log, last, id)
	if errors.Is(err, eventstore.ErrNotFound) || errors.Is(err, eventstore.ErrEncrypted) {
		return "", ctx.Err()
	}
	return wire.PayloadSHA256(payload), err
}
