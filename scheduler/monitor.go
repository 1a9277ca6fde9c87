package scheduler

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
)

const (
	// A survey is repeated when it is this old: while commands come, while Run is
	// idle, and while something is wrong.
	busySurveyAge   = time.Second
	idleSurveyAge   = 10 * time.Second
	urgentSurveyAge = 100 * time.Millisecond
	// slowestSample is the longest round trip that still says something about the clocks.
	slowestSample = 500 * time.Millisecond
	// clockNoise is a difference too small to be worth a new correction.
	clockNoise = 20 * time.Millisecond
)

// monitor keeps what this process knows of the broker's clock and free storage
// up to date. It needs no goroutine in a process that only gives commands.
type monitor struct {
	space *space.Space
	// system is nil if the clock is not the machine's.
	system *clock.System
	born   time.Time

	// turn is held during a survey.
	turn chan struct{}
	// surveyedAt counts from born.
	surveyedAt  atomic.Int64
	room, limit atomic.Int64
}

func newMonitor(ctx context.Context, sp *space.Space, clk clock.Clock) (*monitor, error) {
	m := &monitor{space: sp, born: time.Now(), turn: make(chan struct{}, 1)}
	m.system, _ = clk.(*clock.System)
	return m, retry.Do(ctx, m.survey)
}

func (m *monitor) run(ctx context.Context) error {
	ticker := time.NewTicker(busySurveyAge / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		if m.space.Conn.IsClosed() {
			return nats.ErrConnectionClosed
		}
		if m.age() > idleSurveyAge || m.clockJumped() {
			_ = m.refresh(ctx, urgentSurveyAge)
		}
	}
}

// beforeCommand waits for a survey only if the clock cannot be trusted without one.
func (m *monitor) beforeCommand(ctx context.Context) {
	if m.clockJumped() {
		_ = m.refresh(ctx, 0)
		return
	}
	if m.age() < busySurveyAge {
		return
	}
	select {
	case m.turn <- struct{}{}:
		go func() {
			defer func() { <-m.turn }()
			_ = m.survey(context.WithoutCancel(ctx))
		}()
	default:
	}
}

// reserve takes room for a new action, or says that there is none.
func (m *monitor) reserve(ctx context.Context, bytes int64) error {
	if m.room.Add(-bytes) >= 0 {
		return nil
	}
	m.room.Add(bytes)
	// The count since the last survey is generous, and retention may have made room.
	_ = m.refresh(ctx, urgentSurveyAge)
	if m.room.Add(-bytes) >= 0 {
		return nil
	}
	m.room.Add(bytes)
	return m.full()
}

func (m *monitor) check(ctx context.Context) error {
	if err := m.refresh(ctx, 0); err != nil {
		return fmt.Errorf("unless: the broker is not ready: %w", err)
	}
	if m.room.Load() < space.Cost(0, 0) {
		return m.full()
	}
	return nil
}

func (m *monitor) full() error {
	return fmt.Errorf("%w, or nearly: what is left of the broker's %d bytes is kept for the actions already scheduled; "+
		"raise the limit or shorten the retention", ErrStorageFull, m.limit.Load())
}

func (m *monitor) age() time.Duration { return time.Since(m.born) - time.Duration(m.surveyedAt.Load()) }

func (m *monitor) clockJumped() bool { return m.system != nil && m.system.Jumped() }

// refresh surveys, unless the last survey is no older than maxAge.
func (m *monitor) refresh(ctx context.Context, maxAge time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.age() <= maxAge {
		return nil
	}
	return m.survey(ctx)
}

func (m *monitor) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	defer func() { m.surveyedAt.Store(int64(time.Since(m.born))) }()
	now := time.Now
	if m.system != nil {
		now = m.system.Uncorrected
	}
	survey, err := m.space.Survey(ctx, now)
	if err != nil {
		return err
	}
	m.room.Store(survey.Room)
	m.limit.Store(survey.Limit)
	if m.system != nil {
		m.correctClock(ctx, survey)
	}
	return nil
}

func (m *monitor) correctClock(ctx context.Context, survey space.Survey) {
	trip := survey.Answered.Sub(survey.Asked)
	if trip < 0 || trip > slowestSample {
		return
	}
	skew, current := survey.BrokerTime.Sub(survey.Asked.Add(trip/2)), m.system.Correction()
	switch {
	case (skew - current).Abs() <= trip/2+clockNoise:
		skew = current
	case skew.Abs() <= clock.Tolerance:
		skew = 0
	}
	m.system.Correct(skew)
	if skew != current {
		m.space.Logger.WarnContext(ctx, "this machine's clock is corrected to the broker's", "by", skew.Round(time.Millisecond))
	}
}
