package source

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker"
)

// Status is how one kind's reading of one source stands.
type Status struct {
	// Stream is empty for the events that are posted.
	Source, Stream, Kind string
	// Unread counts the messages that have yet to be read, and Retrying those whose commands were refused for now.
	Unread, Retrying uint64
	// Dropped counts the messages that the stream removed unread, and SetAside the events that a rule could not use.
	Dropped, SetAside uint64
	// Recent has the last events that were set aside, newest first.
	Recent []Aside
	// Problem says why the stream cannot be read, or else why commands wait for a retry.
	Problem string
}

// Status returns the sources of this process, and then the kinds that have set a posted event aside.
func (s *Set) Status(ctx context.Context) ([]Status, error) {
	readers := s.readers()
	list := make([]Status, len(readers))
	var asking errgroup.Group
	asking.SetLimit(readsAtOnce)
	for i, r := range readers {
		asking.Go(func() (err error) {
			list[i], err = r.status(ctx)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	posted, err := s.postedStatus(ctx)
	return append(list, posted...), err
}

func (r *reader) status(ctx context.Context) (_ Status, err error) {
	spec, now := *r.spec.Load(), r.progress.standing()
	p := now.position
	if !now.open {
		p, _, err = keyOf(r.bucket, spec).load(ctx)
		if err != nil {
			return Status{}, err
		}
	}
	status := r.statusOf(ctx, spec, p)
	stream, err := r.Namespace.UsersStream(ctx, spec.Stream)
	if err != nil {
		status.Problem = err.Error()
		return status, nil
	}
	state := stream.CachedInfo().State
	status.Unread = min(state.LastSeq-min(p.Seq, state.LastSeq), state.Msgs)
	if now.problem != nil {
		status.Problem = now.problem.Error()
	}
	return status, nil
}

func (c Config) statusOf(ctx context.Context, spec Spec, p position) Status {
	return Status{
		Source: spec.Name, Stream: spec.Stream, Kind: spec.Kind,
		Retrying: p.retrying(), Dropped: p.Dropped, SetAside: p.SetAside,
		Recent: c.asidesToShow(ctx, p.Recent), Problem: p.Refusal,
	}
}

func (s *Set) postedStatus(ctx context.Context) (list []Status, err error) {
	const prefix = broker.SourceKeys + HTTP + "."
	values, err := s.Namespace.SourcePositions(ctx, prefix+"*")
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		var p position
		if err := json.Unmarshal(values[key], &p); err != nil {
			return nil, fmt.Errorf("read the position %s: %w", key, err)
		}
		spec := Spec{Name: HTTP, Kind: strings.TrimPrefix(key, prefix)}
		list = append(list, s.statusOf(ctx, spec, p))
		if slices.ContainsFunc(p.Recent, s.hasExpired) {
			// No reader would remove them. If this fails, the next look tries again.
			_ = s.countPosted(ctx, spec.Kind, nil)
		}
	}
	return list, nil
}
