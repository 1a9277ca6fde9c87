package engine

import (
	"context"
	"fmt"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
)

const (
	// unsurveyedShare divides the storage limit to give what a process may write between two surveys.
	unsurveyedShare = 128
	// watchedFrom is the share of the schedules' room from which other processes could soon take the rest.
	watchedFrom = 0.5
)

// allowance is what the last survey has left to each purpose.
type allowance struct {
	rooms broker.Rooms
	limit int64
	taken float64
	// written is the monitor's count from before the survey.
	written int64
}

// Admit is [eventlog.Room].
func (m *monitor) Admit(ctx context.Context, purpose broker.Purpose, bytes int64) error {
	if purpose != broker.ForEnding {
		m.keepAllowanceFresh(ctx, purpose)
		if !m.allows(purpose, bytes) {
			return m.refusal(purpose)
		}
	}
	m.written.Add(bytes)
	return nil
}

// keepAllowanceFresh ignores errors: while the broker cannot be asked, the last survey stands.
func (m *monitor) keepAllowanceFresh(ctx context.Context, purpose broker.Purpose) {
	a := m.allowance.Load()
	if a.limit == 0 {
		return
	}
	unsurveyed := m.written.Load() - m.writtenAtSurvey.Load()
	switch {
	case unsurveyed > a.limit/unsurveyedShare:
		_ = m.refresh(ctx, 0)
	case !m.allows(purpose, 0) && m.age() > urgentSurveyAge:
		_ = m.refresh(ctx, urgentSurveyAge) // The cleaner may have made room.
	case purpose == broker.ForOccurrence && a.taken > watchedFrom && m.age() > busySurveyAge:
		_ = m.refresh(ctx, busySurveyAge)
	default:
		m.surveyInBackground(ctx)
	}
}

func (m *monitor) allows(purpose broker.Purpose, bytes int64) bool {
	a := m.allowance.Load()
	room := a.rooms[purpose] - (m.written.Load() - a.written)
	if purpose == broker.ForOccurrence {
		// Its size is left out, so that it waits just when a schedule is refused, and health says why.
		return min(room, m.ceiling.Load()-m.reserved.Load()) >= broker.Cost(0, 0)
	}
	return room >= bytes
}

func (m *monitor) refusal(purpose broker.Purpose) error {
	if purpose == broker.ForOccurrence {
		return m.full()
	}
	return fmt.Errorf("%w, or nearly: what is left of the broker's %d bytes is kept for results, erases, and cancels that "+
		"have an action to take back; raise the limit or shorten the retention", eventlog.ErrStorageFull, m.limit.Load())
}
