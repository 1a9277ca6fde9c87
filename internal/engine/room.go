package engine

import (
	"context"
	"fmt"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
)

// reserve takes room for a new action, or says that there is none. Call release once its write is over.
func (m *monitor) reserve(ctx context.Context, bytes int64) error {
	if next := m.reserved.Load() + bytes; next > m.trusted.Load() && next <= m.ceiling.Load() {
		_ = m.refresh(ctx, 0)
	}
	if m.take(bytes, 0) {
		return nil
	}
	// The count since the last survey is generous, and retention may have made room.
	_ = m.refresh(ctx, urgentSurveyAge)
	if m.take(bytes, 0) {
		return nil
	}
	return m.full()
}

// reserveTrigger takes room for a change of a debounced action, after reserve has found none.
// A dead man's switch that could not be put off would fire, and nothing could take that back.
func (m *monitor) reserveTrigger(bytes int64) bool { return m.take(bytes, m.triggerRoom.Load()) }

func (m *monitor) take(bytes, beyond int64) bool {
	if m.reserved.Add(bytes)-beyond <= m.ceiling.Load() {
		return true
	}
	m.reserved.Add(-bytes)
	return false
}

func (m *monitor) release(bytes int64) { m.answered.Add(bytes) }

func (m *monitor) check(ctx context.Context) error {
	if err := m.refresh(ctx, 0); err != nil {
		return fmt.Errorf("the broker is not ready: %w", err)
	}
	if m.ceiling.Load()-m.reserved.Load() < broker.Cost(0, 0) {
		return m.full()
	}
	return nil
}

func (m *monitor) full() error {
	return fmt.Errorf("%w, or nearly: what is left of the broker's %d bytes is kept for the actions already scheduled, "+
		"and series wait; raise the limit or shorten the retention", eventlog.ErrStorageFull, m.limit.Load())
}
