package source

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/command"
)

const (
	// soon is how near a fire time must be for its action to start while the rest of its request is being given.
	soon = time.Minute
	// countPatience bounds the counting of what a request has set aside.
	countPatience = 2 * retry.Patience
)

// Post gives the commands of events that were posted together. It returns a result for each command of each event.
func (s *Set) Post(ctx context.Context, events []Event) [][]Result {
	deliveries, results := deliveriesOf(events)
	s.giveAll(ctx, deliveries, s.putWinnersFirst)
	asides := map[string][]Aside{}
	for i, e := range events {
		for kind, cause := range causesByKind(e, results[i]) {
			asides[kind] = append(asides[kind], s.newAside(ctx, Spec{Name: HTTP, Kind: kind}, 0, e, cause))
		}
	}
	for kind, list := range asides {
		if err := s.countPosted(ctx, kind, list); err != nil {
			s.Namespace.Logger.WarnContext(ctx, "the stats lack events that were set aside", "kind", kind, "error", err)
		}
	}
	return results
}

func deliveriesOf(events []Event) (deliveries []delivery, results [][]Result) {
	results = make([][]Result, len(events))
	for i, e := range events {
		results[i] = make([]Result, len(e.Commands))
		for j, c := range e.Commands {
			deliveries = append(deliveries, delivery{Command: c, result: &results[i][j]})
		}
	}
	return deliveries, results
}

// causesByKind says why an event is set aside, for each kind that could not use it.
func causesByKind(e Event, results []Result) map[string]error {
	causes := map[string]error{}
	for _, unusable := range e.Unusable {
		causes[unusable.Kind] = errors.Join(causes[unusable.Kind], unusable.Cause)
	}
	for i, result := range results {
		if kind := e.Commands[i].Kind; result.SetAside {
			causes[kind] = errors.Join(causes[kind], result.Err)
		}
	}
	return causes
}

// putWinnersFirst sorts a key's commands if one of its actions could start between two of them. No process
// waits for a request as it does for a stream. The cancels then go first, and the newest schedule before those that it replaces.
func (s *Set) putWinnersFirst(lane []delivery) {
	horizon := s.Clock.Now().Add(soon)
	if len(lane) < 2 || !slices.ContainsFunc(lane, func(d delivery) bool { return mayStartBy(d.Command, horizon) }) {
		return
	}
	slices.SortStableFunc(lane, func(a, b delivery) int {
		if order := cmp.Compare(rank(a.Command), rank(b.Command)); order != 0 || rank(a.Command) != rankReplaces {
			return order
		}
		return b.IssuedAt.Compare(a.IssuedAt)
	})
}

func mayStartBy(c command.Command, horizon time.Time) bool {
	switch {
	case c.Operation != command.Schedule:
		return false
	case c.Repeats(), c.MaxWait > 0 && c.IssuedAt.Add(c.MaxWait).Before(horizon):
		return true
	case c.DueAt.IsZero():
		return c.When.From(c.IssuedAt).Before(horizon)
	}
	return c.DueAt.Before(horizon)
}

const (
	rankCancels = iota
	rankReplaces
	rankAdds
)

func rank(c command.Command) int {
	switch {
	case c.Operation != command.Schedule:
		return rankCancels
	case c.Mode == action.ModeAdd:
		return rankAdds
	}
	return rankReplaces
}

func (s *Set) countPosted(ctx context.Context, kind string, asides []Aside) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), countPatience)
	defer cancel()
	bucket, _, err := s.Namespace.Groups(ctx)
	if err != nil {
		return err
	}
	key := keyOf(bucket, Spec{Name: HTTP, Kind: kind})
	for backoff := (retry.Backoff{}); ; {
		p, revision, err := key.load(ctx)
		if err != nil {
			return err
		}
		for _, aside := range asides {
			p.setAside(aside)
		}
		p.Recent = s.asidesToStore(ctx, p.Recent)
		_, err = key.store(ctx, p, revision)
		if !retry.Conflict(err) || backoff.Wait(ctx) != nil {
			return err
		}
	}
}
