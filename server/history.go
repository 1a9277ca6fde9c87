package server

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/unless/unless/internal/endings"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/projections"
)

// backlogHistory keeps the last reading of each minute. It is in memory, so it begins with the server.
type backlogHistory struct {
	mu      sync.Mutex
	minutes [endings.Minutes]backlogSample
}

type backlogSample struct {
	minute time.Time
	// kinds has only those with a backlog.
	kinds map[string]int
}

func (h *backlogHistory) slot(minute time.Time) *backlogSample {
	return &h.minutes[minute.UTC().Minute()]
}

func (h *backlogHistory) note(now time.Time, kinds []projections.KindStats) {
	sample := backlogSample{minute: now.Truncate(time.Minute), kinds: make(map[string]int)}
	for _, kind := range kinds {
		if kind.Backlog > 0 {
			sample.kinds[kind.Kind] = kind.Backlog
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	*h.slot(sample.minute) = sample
}

// sum returns nil for a minute with no reading.
func (h *backlogHistory) sum(minute time.Time, wanted func(kind string) bool) *int {
	h.mu.Lock()
	defer h.mu.Unlock()
	sample, total := h.slot(minute), 0
	if !sample.minute.Equal(minute) {
		return nil
	}
	for kind, backlog := range sample.kinds {
		if wanted(kind) {
			total += backlog
		}
	}
	return &total
}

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

	from := endings.FirstMinute(s.scheduler.Now())
	for i := range endings.Minutes {
		at := from.Add(time.Duration(i) * time.Minute)
		ended := endings.Of(s.statsReader.source).Sum(at, wanted)
		history.Minutes = append(history.Minutes, wire.Minute{
			At: at, Completed: ended.Completed, Failed: ended.Failed, Backlog: s.statsReader.backlogs.sum(at, wanted),
		})
	}
	return history, nil
}
