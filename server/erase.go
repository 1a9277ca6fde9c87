package server

import (
	"context"
	"net/url"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

func (s *Server) erase(ctx context.Context, r wire.EraseRequest) (wire.EraseResult, error) {
	decision, err := s.execute(ctx, r.Command())
	show := s.showDecided(ctx, decision)
	return wire.EraseResult{
		Outcome: decision.Outcome, Action: show.ifAny(decision.Action()), Spared: showAll(decision.Spared, show),
	}, err
}

// previewErase reads the log and asks the rules, as the erase-all itself does, so that the two cannot differ.
func (s *Server) previewErase(ctx context.Context, query url.Values) (wire.ErasePreview, error) {
	if err := s.checkPasted(ctx, query.Get("tag"), query.Get("tenant")); err != nil {
		return wire.ErasePreview{}, err
	}
	page := wire.ErasePreview{Keys: []wire.ErasedKey{}}
	begin, err := s.eraseAllOf(query)
	if err != nil {
		return page, err
	}
	limit, err := limitParameter(query)
	if err != nil {
		return page, err
	}
	log := eventlog.Of(s.scheduler.Store())
	finder := engine.Of(s.scheduler).Finder
	from, err := finder.ParseCursor(query.Get("cursor"))
	if err != nil {
		return page, err
	}
	grant := grantOf(ctx)
	explainer := s.explainer()
	next, err := finder.PreviewErase(ctx, begin, from, func(last eventlog.Record, erase rules.Matcher) bool {
		if grant.Reaches(last.Timeline.Kind) {
			show := explainer.showing(ctx, last.Timeline)
			page.Keys = append(page.Keys, showErasedKey(ctx, log, last.Timeline, erase, show))
		}
		return len(page.Keys) < limit
	})
	if next != nil {
		page.NextCursor = next.String()
	}
	return page, err
}

func (s *Server) eraseAllOf(query url.Values) (operation.Begin, error) {
	request := wire.EraseAllRequest{Tag: query.Get("tag"), Tenant: query.Get("tenant"), Kind: query.Get("kind")}
	stamp, err := timeParameter(query, "issued_at")
	if err != nil {
		return operation.Begin{}, err
	}
	if stamp != nil {
		request.IssuedAt = *stamp
	}
	c := request.Command()
	if _, err := c.Check(s.scheduler.Now()); err != nil {
		return operation.Begin{}, err
	}
	return c.Begin()
}

func showErasedKey(
	ctx context.Context, log *eventlog.Store, t rules.Timeline, erase rules.Matcher, show showing,
) wire.ErasedKey {
	shown := wire.ErasedKey{Kind: t.Kind, Key: t.Key, Erased: []wire.Action{}, Spared: []wire.Action{}}
	for _, a := range log.Coder.Texts(t.Kind, t.Key).Actions(ctx, t.Actions()) {
		switch {
		case erase.Erases(t, a.ID):
			shown.Erased = append(shown.Erased, show(a))
		case !a.State.Settled():
			shown.Spared = append(shown.Spared, show(a))
		}
	}
	if series := t.SeriesView(); series.ID != "" && erase.Erases(t, series.ID) {
		shown.Series = showSeriesIfAny(series)
	}
	return shown
}
