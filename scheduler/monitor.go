package scheduler

import (
	"context"
	"fmt"
	"math"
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
	// trustedShare divides the storage limit to give what may be scheduled on the word
	// of one survey. Other processes write too, and an idle one's survey may be hours old.
	trustedShare = 32
	// slowSample is the round trip beyond which its middle is a poor guess of when the broker answered.
	slowSample = 500 * time.Millisecond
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
	// soundAt is when the last successful survey began. The turn guards it.
	soundAt time.Time
	// surveyedAt counts from born.
	surveyedAt atomic.Int64
	// reserved sums the bytes of all schedules so far, and answered of those that are
	// over. A survey may not see the rest. Reserved may grow to trusted
	// before the next survey, and to ceiling at all.
	reserved, answered, trusted, ceiling atomic.Int64
	limit                                atomic.Int64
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
		_ = retry.Do(ctx, func(ctx context.Context) error { return m.refresh(ctx, 0) })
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

// reserve takes room for a new action, or says that there is none. Call written once its write is over.
func (m *monitor) reserve(ctx context.Context, bytes int64) error {
	if next := m.reserved.Load() + bytes; next > m.trusted.Load() && next <= m.ceiling.Load() {
		_ = m.refresh(ctx, 0)
	}
	if m.take(bytes) {
		return nil
	}
	// The count since the last survey is generous, and retention may have made room.
	_ = m.refresh(ctx, urgentSurveyAge)
	if m.take(bytes) {
		return nil
	}
	return m.full()
}

func (m *monitor) take(bytes int64) bool {
	if m.reserved.Add(bytes) <= m.ceiling.Load() {
		return true
	}
	m.reserved.Add(-bytes)
	return false
}

func (m *monitor) written(bytes int64) { m.answered.Add(bytes) }

func (m *monitor) check(ctx context.Context) error {
	if err := m.refresh(ctx, 0); err != nil {
		return fmt.Errorf("unless: the broker is not ready: %w", err)
	}
	if m.ceiling.Load()-m.reserved.Load() < space.Cost(0, 0) {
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

// refresh surveys, unless a survey began at most maxAge before the call. So callers that wait together share one.
func (m *monitor) refresh(ctx context.Context, maxAge time.Duration) error {
	oldest := time.Now().Add(-maxAge)
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.soundAt.After(oldest) {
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
	answered, began := m.answered.Load(), clock.Reading{Wall: now(), Monotonic: time.Now()}
	survey, err := m.space.Survey(ctx, now)
	if err != nil {
		return err
	}
	m.ceiling.Store(answered + min(survey.Room, math.MaxInt64-answered))
	m.trusted.Store(math.MaxInt64)
	if survey.Limit > 0 {
		m.trusted.Store(answered + survey.Limit/trustedShare)
	}
	m.limit.Store(survey.Limit)
	m.soundAt = began.Monotonic
	if m.system != nil {
		m.correctClock(ctx, survey, began)
	}
	return nil
}

func (m *monitor) correctClock(ctx context.Context, survey space.Survey, began clock.Reading) {
	trip := survey.Answered.Sub(survey.Asked)
	if trip < 0 || m.system.JumpedSince(began) {
		return
	}
	skew, current := survey.BrokerTime.Sub(survey.Asked.Add(trip/2)), m.system.Correction()
	switch {
	case (skew - current).Abs() <= trip/2+clockNoise:
		skew = current
	case skew.Abs() <= clock.Tolerance:
		skew = 0
	case trip > slowSample:
		skew -= trip / 2 // Rather late than early.
	}
	m.system.Correct(skew, began)
	if skew != current {
		m.space.Logger.WarnContext(ctx, "this machine's clock is corrected to the broker's", "by", skew.Round(time.Millisecond))
	}
}
