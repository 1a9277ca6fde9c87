package bulk

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

// indexTries is how often a run waits for the index. Under heavy load that may never catch up, which is no time to
// refuse a cancel.
const indexTries = 10

// findAll is the first pass. It calls take for each key on which something matches.
func (r *Run) findAll(ctx context.Context, take func(target) error) error {
	if r.request.Filter == nil {
		return inBatches(ctx, r.namedKeys, r.readNamed, take)
	}
	r.awaitIndex(ctx)
	listedKeys := func(yield func(target) error) error { return r.listedKeys(ctx, yield) }
	if err := inBatches(ctx, listedKeys, r.assessListed, take); err != nil {
		return err
	}
	return r.reportUnmade(ctx)
}

func (r *Run) awaitIndex(ctx context.Context) {
	for range indexTries {
		waiting, cancel := context.WithTimeout(ctx, r.config.CatchUpTimeout)
		err := r.config.Index.Sync(waiting)
		cancel()
		r.tally.change(func(report *wire.BulkReport) { report.CatchingUp = err != nil })
		// An operation needs the index only for the counts.
		if err == nil || r.scope.durable {
			return
		}
	}
}

// namedKeys groups the request's actions by their keys, and takes each once.
func (r *Run) namedKeys(yield func(target) error) error {
	ids := map[wire.KeyRequest][]string{}
	var names []wire.KeyRequest
	for _, ref := range r.request.Actions {
		name := wire.KeyRequest{Kind: ref.Kind, Key: ref.Key}
		if ids[name] == nil {
			names = append(names, name)
		}
		if !slices.Contains(ids[name], ref.ID) {
			ids[name] = append(ids[name], ref.ID)
		}
	}
	for _, name := range names {
		named := target{Kind: name.Kind, Key: name.Key}
		for _, id := range ids[name] {
			named.Matches = append(named.Matches, match{ID: id})
		}
		if err := yield(named); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) readNamed(ctx context.Context, named target) (target, error) {
	last, err := r.last(ctx, named)
	if err != nil {
		return target{}, err
	}
	named.SeriesOver = last.Series.State == action.SeriesStateEnded
	for i := range named.Matches {
		m := &named.Matches[i]
		m.listed.Action, _ = last.Action(m.ID)
		m.State = m.listed.State
		m.listed.Superseded = m.State.Parked() && eventlog.RecordOf(last).Timeline.Superseded(m.ID)
		m.foreseen = r.assess(m.listed, last.Actions)
	}
	slices.SortStableFunc(named.Matches, func(a, b match) int { return a.listed.DueAt.Compare(b.listed.DueAt) })
	return named, nil
}

func (r *Run) last(ctx context.Context, t target) (eventstore.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, r.config.ReadTimeout)
	defer cancel()
	return r.config.Scheduler.Store().Last(ctx, t.Kind, t.Key)
}

func (r *Run) assessListed(ctx context.Context, found target) (target, error) {
	for i := range found.Matches {
		m := &found.Matches[i]
		later, err := r.isLater(ctx, m.listed)
		if err != nil {
			return target{}, err
		}
		if found.Series != nil && found.Series.ID == m.listed.SeriesID && (m.State == action.StateWaiting || r.scope.wholeKeys) {
			later = found.Series.left != ""
		}
		switch {
		case later && m.listed.Superseded && r.request.Command == wire.BulkRetry:
			// It may have been counted, and superseded since.
			m.foreseen = left(wire.LeftSuperseded)
		case later:
			m.foreseen = left(wire.LeftLater)
		default:
			m.foreseen = r.assess(m.listed, nil)
		}
	}
	return found, nil
}

// listedKeys joins the index's lists of actions and of series, which are both in the order of keys.
func (r *Run) listedKeys(ctx context.Context, yield func(target) error) error {
	actions, series := r.actionPages(), r.seriesPages()
	for {
		if err := cmp.Or(actions.fill(ctx), series.fill(ctx)); err != nil {
			return err
		}
		heads := slices.Concat(actions.headKey(), series.headKey())
		if len(heads) == 0 {
			return nil
		}
		key := slices.Min(heads)
		listed, err := actions.takeKey(ctx, key)
		if err != nil {
			return err
		}
		declared, err := series.takeKey(ctx, key)
		if err != nil {
			return err
		}
		for _, found := range r.byKind(key, listed, declared) {
			if err := yield(found); err != nil {
				return err
			}
		}
	}
}

// byKind makes a target for each kind that has the key.
func (r *Run) byKind(key string, listed []index.Listed, declared []action.Series) []target {
	targets := map[string]target{}
	for _, one := range listed {
		t := targets[one.Kind]
		// An action that was moved between two pages may be on both.
		t.Matches = slices.DeleteFunc(t.Matches, func(m match) bool { return m.ID == one.ID })
		t.Matches = append(t.Matches, match{ID: one.ID, State: one.State, listed: one})
		targets[one.Kind] = t
	}
	for _, series := range declared {
		t := targets[series.Kind]
		occurrence := t.waitingOccurrence(series.ID)
		t.SeriesOver = series.State == action.SeriesStateEnded
		if occurrence == nil && (t.SeriesOver || !r.scope.wholeKeys) {
			continue
		}
		if !t.SeriesOver {
			t.Series = &matchedSeries{ID: series.ID}
			if r.isLaterSeries(series, occurrence) {
				t.Series.left = wire.LeftLater
			}
		}
		targets[series.Kind] = t
	}
	var sorted []target
	for _, kind := range slices.Sorted(maps.Keys(targets)) {
		t := targets[kind]
		t.Kind, t.Key = kind, key
		sorted = append(sorted, t)
	}
	return sorted
}

func (t target) waitingOccurrence(seriesID string) *index.Listed {
	for _, m := range t.Matches {
		if m.listed.SeriesID == seriesID && m.State == action.StateWaiting {
			return &m.listed
		}
	}
	return nil
}
