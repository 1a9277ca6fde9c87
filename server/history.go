package server

import (
	"context"
	"net/url"
	"time"

	"github.com/unless/unless/internal/endings"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

func (s *Server) history(ctx context.Context, query url.Values) (wire.History, error) {
	wanted := grantOf(ctx).Reaches
	if only := query.Get("kind"); only != "" {
		if err := input.ValidateName("kind", only); err != nil {
			return wire.History{}, err
		}
		wanted = func(kind string) bool { return kind == only }
	}
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	_, fresh := s.statsReader.read(waiting)
	history := wire.History{CatchingUp: !fresh}

	now, hour := s.scheduler.Now(), endings.Of(s.statsReader.source)
	peaks := hour.PeakBacklogs(now, wanted)
	for i := range endings.Minutes {
		at := endings.FirstMinute(now).Add(time.Duration(i) * time.Minute)
		ended := hour.Sum(at, wanted)
		minute := wire.Minute{At: at, Completed: ended.Completed, Failed: ended.Failed}
		if s.statsReader.watched(at) {
			minute.Backlog = &peaks[i]
		}
		history.Minutes = append(history.Minutes, minute)
	}
	return history, nil
}
