package server

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/wire"
)

// sources returns those of the caller's kinds, or as many as could be read. The other stats are still worth having.
func (s *Server) sources(ctx context.Context) []wire.SourceStats {
	read, err := engine.Of(s.scheduler).Sources.Status(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		s.logger.WarnContext(ctx, "the stats lack the sources, which could not be read", "error", err)
	}
	var shown []wire.SourceStats
	for _, status := range read {
		if grantOf(ctx).Reaches(status.Kind) {
			shown = append(shown, showSource(status))
		}
	}
	return shown
}

func showSource(s source.Status) wire.SourceStats {
	return wire.SourceStats{
		Source: s.Source, Stream: s.Stream, Kind: s.Kind, Problem: plainWords.Replace(s.Problem),
		Unread: s.Unread, Retrying: s.Retrying, Dropped: s.Dropped, SetAside: s.SetAside,
		Recent: showAll(s.Recent, showAside),
	}
}

func showAside(a source.Aside) wire.AsideEvent {
	return wire.AsideEvent{At: a.At.UTC(), Seq: a.Seq, Type: a.Type, ID: a.ID, Cause: plainWords.Replace(a.Cause)}
}
